"""An earlier release's unfinished run goes on. `checks/compat` resumes real ones."""

import json

import numpy as np
import pytest
import safetensors.numpy

from model import bundled
from model.files import sha256
from tests.support.plans import choices, dataset
from training.engine.checkpoint import Checkpoint
from training.engine.migration import begun_earlier
from training.engine.run_folder import RunFolder
from training.methods import Classic, Transfer, method_for

DATA = dataset()
# What each format recorded, less the fields that had their defaults.
SECOND = {
    "format": 2,
    "data": "a fingerprint by that release's rules",
    "classes": DATA.classes,
    "preset": "default",
    "config": {"neck": "context", "head": {"context": 256, "class_agnostic": True, "passes": 2, "soften": False}},
    "recipe": {"batch_size": 2, "views": 16, "sampling": {"even": True, "object_share": 0.5, "proposals": 100}},
    "steps": 255,
    "seed": 0,
    "start": "42c232c0a27ca41bb01ee4312849d16bfabbe4c1caab7034e092041cbbc83e41",  # its default model, not today's
}
FIRST = SECOND | {"format": 1, "start": None, "config": {}}
THIRD = SECOND | {"format": 3, "config": SECOND["config"] | {"dinov2": {}}, "recipe": {"standardize": True}}


def resumed(*flags, stored=SECOND, data=DATA):
    if (begun := begun_earlier(stored, choices(*flags), data, "default", sha256(bundled.HEADS))) is None:
        return None
    method = method_for(choices(*flags), begun.config)
    return method, method.plan(data, begun=begun)


def test_it_keeps_its_network_and_its_steps_and_is_shown_todays_views():
    _, plan = resumed()
    today = method_for(choices()).plan(DATA)
    assert (plan.config.dinov2, plan.config.head.soft_nms, plan.config.input.contrast) == (None, False, "bits")
    assert (plan.steps, plan.recipe.views, plan.recipe.mosaics) == (255, today.recipe.views, today.recipe.mosaics)
    assert resumed("--epochs", 20, "--no-encoder", "--batch-size", 2)[1].steps == 300


@pytest.mark.parametrize(
    ("stored", "kind", "standardized"), [(FIRST, Classic, False), (SECOND, Transfer, False), (THIRD, Transfer, True)]
)
def test_each_format_goes_on_from_its_checkpoint_twice(stored, kind, standardized, tmp_path):
    folder, tensors = RunFolder(tmp_path), {"weights/a": np.ones(3), "momentum/a": np.full(3, 0.5)}
    folder.config.write_text(json.dumps(stored))
    progress = json.dumps({"step": 26, "unlogged": [2, 4, 1, 0, 3, 5, 6, 7, 8]})
    safetensors.numpy.save_file(tensors, folder.checkpoint, {"format": str(stored["format"]), "progress": progress})
    for _ in range(2):
        method, plan = resumed(stored=folder.settings())
        checkpoint = Checkpoint.from_bytes(folder.begin(plan.settings(DATA)))
        assert (type(method), plan.recipe.standardize, folder.settings()["format"]) == (kind, standardized, 4)
        assert (checkpoint.progress.step, checkpoint.progress.unlogged["head_box"]) == (26, 8)
        np.testing.assert_equal(checkpoint.tensors, tensors)


def test_it_keeps_classes_that_are_now_read_as_one():
    classes = [*DATA.classes, DATA.classes[0].upper()]
    assert resumed(stored=SECOND | {"classes": classes})[1].classes == classes


@pytest.mark.parametrize(
    "flags", [["--dinov2"], ["--image-size", 640], ["--steps", 9], ["--seed", 1], ["--no-flip"], ["--unfreeze"]]
)
def test_other_flags_ask_for_another_run(flags):
    assert resumed(*flags) is None


def test_so_do_other_classes_and_a_damaged_record():
    assert resumed(data=dataset(classes=("helmet", "vest"))) is None
    assert resumed(stored=SECOND | {"start": "the digest of a version that --init named"}) is None
    assert resumed(stored=SECOND | {"config": {"stride": "far"}}) is None
