"""Outlines stay on their objects through flips, turns, zooms, tiles and mosaics."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw

from model.config import MASK_SIDE, InputSpec, Tiling
from training.datasets.records import Kind, Sample
from training.engine.recipe import Recipe
from training.inputs.batches import BatchOrder
from training.inputs.examples import training_examples
from training.inputs.features import ComputedFeatures

WEDGES = [[(30, 20), (110, 30), (40, 90)], [(280, 60), (270, 170), (180, 150)]]
RECIPE = Recipe(batch_size=2, views=6, outlines=3)


@pytest.fixture
def sample(tmp_path):
    picture = Image.new("RGB", (300, 190))
    for wedge in WEDGES:
        ImageDraw.Draw(picture).polygon(wedge, "white")
    picture.save(tmp_path / "a.png")
    outlines, zeros = tuple(map(shapely.Polygon, WEDGES)), np.zeros(2, np.int32)
    return Sample("a.png", "0" * 64, 300, 190, np.float32(shapely.bounds(outlines)), zeros, zeros, outlines=outlines)


def targets(sample, spec=InputSpec(192, 256), recipe=RECIPE, step=0):  # noqa: B008
    order = BatchOrder(training_examples([sample], spec), recipe, 0, 1)
    canvases = order.canvases(step)
    return canvases, order.masks(step, canvases, range(len(canvases)))


@pytest.mark.parametrize("tiling", [None, Tiling(1.5, 96)])
@pytest.mark.parametrize(
    "recipe",
    [
        RECIPE,
        replace(RECIPE, canvas=(320, 384), mosaics=1),
        replace(RECIPE, canvas=(320, 384), zooms=(0.7, 1.5), turns=True),
    ],
)
def test_a_target_is_what_the_canvas_shows_in_its_box(sample, tmp_path, tiling, recipe):
    spec, errors = InputSpec(192, 256, tiling=tiling), []
    for step in range(12):
        canvases, found = targets(sample, spec, recipe, step)
        for canvas, boxes, covered, weights in zip(canvases, *found, strict=True):
            pixels = Image.fromarray(ComputedFeatures(None, tmp_path, spec).load(canvas)[0][..., 0])
            for box, grid in zip(boxes[weights > 0], covered, strict=False):
                seen = pixels.resize((MASK_SIDE, MASK_SIDE), Image.Resampling.BILINEAR, tuple(box))
                errors.append(np.abs(np.asarray(seen) / 255 - grid).mean())
    assert len(errors) >= 30 and max(errors) < 0.04


def test_objects_without_an_outline_and_crowds_add_no_loss(sample):
    _, found = targets(replace(sample, outlines=(None, sample.outlines[1])))
    assert found.weights.all() and (found.boxes[..., 0] > 128).all()
    for without in (replace(sample, outlines=()), replace(sample, kinds=np.full(2, Kind.CROWD))):
        assert not targets(without)[1].weights.any()


def test_a_step_has_the_same_targets_again_and_a_run_without_outlines_has_none(sample):
    np.testing.assert_equal(targets(sample, step=3)[1], targets(sample, step=3)[1])
    assert targets(sample, recipe=replace(RECIPE, outlines=0))[1] == ()
