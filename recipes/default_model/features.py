"""The frozen trunk's and encoder's maps of every view, in the product's own cache and with its int8 trunk."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from model import pretrained, runtime
from model.config import Shape
from model.presets import DEFAULT, DETR_TRUNK
from recipes.default_model.photos import Photos, served_view
from training.console import Bar
from training.inputs.examples import calibration_feeds
from training.inputs.features import FeatureCache


def fill(photos: Photos, data: Path, work: Path) -> None:
    runtime.prepare()
    from model.network.detector import Detector
    from training.inputs.extractors import Extractors

    frozen = Detector(DEFAULT, len(photos.classes))
    state = pretrained.trunk_state(pretrained.fetch(DETR_TRUNK), DETR_TRUNK.prefix, frozen.weight_shapes())
    frozen.load(state, partial=True)
    frozen.fold()
    safetensors.numpy.save_file(
        {name: np.ascontiguousarray(v) for name, v in state.items()}, work / "frozen.safetensors"
    )
    extract = Extractors(
        frozen, lambda: calibration_feeds(data, photos.train["coco80"], DEFAULT.input, 32), on_cpu=True
    )
    cache = FeatureCache(work / "features", data, DEFAULT, state, extract)
    examples = [served_view(sample) for samples in photos.held_out.values() for sample in samples]
    examples += [view for source, samples in photos.train.items() for s in samples for view in photos.views(source, s)]
    missing = cache.missing(examples)
    with Bar("Features", len(missing)) as bar:
        cache.fill(missing, bar.advance)


def reader(data: Path, work: Path) -> FeatureCache:
    """The filled cache, without TensorFlow."""

    def absent(pixels: np.ndarray, sizes: Sequence[Shape], exact: bool) -> list[np.ndarray]:
        raise FileNotFoundError(f"A map is missing from {work / 'features'}. Run the features stage again.")

    return FeatureCache(
        work / "features", data, DEFAULT, safetensors.numpy.load_file(work / "frozen.safetensors"), absent
    )
