"""When the mask head trains, and what its loss teaches."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
import tensorflow as tf

from model.config import MASK_SIDE
from model.network.detector import Detector
from tests.support import tiny
from tests.support.plans import choices, dataset
from tests.training.engine.test_step import RECIPE, make_batch
from training.engine.step import Execution, TrainingStep
from training.engine.weights import Weights
from training.inputs.mask_targets import MaskTargets
from training.methods import method_for
from training.methods.transfer.losses import quality_losses
from training.methods.transfer.mask_loss import mask_loss

WEDGE = np.tri(MASK_SIDE, dtype=np.float32)


def test_the_loss_is_zero_for_the_right_mask_and_for_an_image_without_outlines():
    targets = MaskTargets(None, np.tile(WEDGE, (3, 1, 1, 1)), np.float32([[1], [1], [0]]))
    right, unsure, without = mask_loss(np.stack([[60 * WEDGE - 30], [0 * WEDGE], [0 * WEDGE]]), targets).numpy()
    assert right == pytest.approx(0, abs=1e-6) and without == 0
    assert unsure == pytest.approx(np.log(2) + 1 - (406 + 1) / (392 + 406 + 1))


@pytest.mark.slow
def test_the_head_learns_on_the_same_tape_as_the_others():
    config, recipe = replace(tiny.CASCADE, masks=True), replace(RECIPE, trunk_from=None)
    execution, batch = Execution(tf.distribute.get_strategy(), cached=False, xla=False), make_batch()
    targets = MaskTargets(batch.truth.boxes, tf.constant(np.tile(WEDGE, (2, 2, 1, 1))), tf.ones((2, 2)))
    batch = batch._replace(truth=batch.truth._replace(masks=targets))
    step = TrainingStep(config, 2, Weights(Detector(config, 2).state()), quality_losses, recipe, 0, execution)
    first, *_, last = (step(batch, number, 1e-3).losses for number in range(25))
    assert len(first) == 5 and last["mask"] < 0.7 * first["mask"] and last["head_class"] < first["head_class"]


def outlined():
    data = dataset()
    data.splits["train"] = [replace(s, outlines=(shapely.box(*s.boxes[0]), None)) for s in data.splits["train"]]
    return data


def test_it_trains_only_where_labels_have_outlines():
    with_outlines, without = (method_for(choices()).plan(data) for data in (outlined(), dataset()))
    assert with_outlines.config.masks and with_outlines.recipe.outlines
    assert "The mask head trains on the 30 objects that have an outline." in with_outlines.notes
    assert not (without.config.masks or without.recipe.outlines)


@pytest.mark.parametrize("flags", [["--preset", "fast"], ["--keep-classes"]])
def test_a_run_that_cannot_learn_outlines_says_so(flags):
    plan = method_for(choices(*flags)).plan(outlined())
    assert not plan.config.masks and any(note.startswith("Only the boxes train") for note in plan.notes)
