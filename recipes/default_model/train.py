"""Training the neck and heads, with the trainer of `training.run`. It resumes as that does."""

import time
from dataclasses import replace
from pathlib import Path

import safetensors.numpy

from model import bundled
from model.files import sha256
from model.presets import DEFAULT
from recipes.default_model.photos import Photos
from training import trainer
from training.datasets.records import Dataset
from training.engine.cluster import Cluster
from training.engine.context import Context
from training.engine.plan import Plan
from training.engine.run_folder import RunFolder
from training.inputs.batches import BatchOrder
from training.methods import transfer
from training.methods.parent import Parent
from training.options import Options

STEPS = 4000
# Views are shown whole, as they are served: a window of a large one would cut its large objects.
_RECIPE = replace(transfer.RECIPE, batch_size=8, learning_rate=4e-4, rare=0.02, mosaics=0, flip=False, views=1)


def train(photos: Photos, init: Path | None, data: Path, work: Path, steps: int, cluster: Cluster) -> None:
    labelled = [sample for samples in photos.train.values() for sample in samples]
    # With no `val` the last weights are kept: 200 photos at one size are too few to choose among checkpoints.
    dataset = Dataset(data, "", photos.classes, {"train": labelled}, [])
    order = BatchOrder(photos.every_view(), _RECIPE, 0, len(photos.classes))
    description = bundled.description()
    options, folder = Options.of({"cache_dir": work / "features"}), RunFolder(work / "run")
    parent = Parent(description, sha256(init), heads=init) if init else None
    method = transfer.Transfer(options.model, "default", DEFAULT, parent)
    plan = Plan("default", DEFAULT, photos.classes, _RECIPE, order, steps, seed=0, start=method.start, notes=[])
    with folder.locked():
        weights, _ = trainer.learn(Context(dataset, options, cluster, folder, time.monotonic()), method, plan)
    heads = {name: value for name, value in weights.tensors.items() if name.startswith(("neck.", "rpn.", "head."))}
    safetensors.numpy.save_file(heads, work / "heads.safetensors")
