import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model.config import InputSpec, Tiling
from model.imaging import merging, rendering, views
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage

TILED = InputSpec(tiling=Tiling(scale=0.8, overlap=96))
sides = st.integers(1, 12_000)


@given(sides, sides, st.sampled_from([InputSpec(), InputSpec(300, 400), TILED]))
def test_every_view_fits_one_of_the_shapes_that_are_warmed(width, height, spec):
    plan = views.plan(spec, width, height)
    assert plan[0].crop == pytest.approx((0, 0, width, height))
    assert min(plan[0].size) == spec.short_side or max(plan[0].size) == spec.long_side
    for view in plan:
        assert view.shape in spec.shapes
        assert 1 <= view.size[0] <= view.shape[0]
        assert 1 <= view.size[1] <= view.shape[1]


def test_a_photo_is_seen_whole_and_then_in_overlapping_tiles():
    whole, *tiles = views.plan(TILED, 1000, 750)
    assert whole == views.View((0, 0, 1000, 750), (384, 512), (384, 512))
    # At a scale of 0.8, a tile of 512x384 shows 640x480 pixels. Two cover each side.
    assert tiles == [views.View((x, y, x + 640, y + 480), (384, 512), (384, 512)) for y in (0, 270) for x in (0, 360)]


def test_tight_padding_goes_to_the_next_multiple_of_32():
    (view,) = views.plan(InputSpec(800, 1333, "tight"), 640, 480)
    assert (view.size, view.shape) == ((800, 1067), (800, 1088))


def test_torchvisions_resampling_rounds_sizes_down_and_skips_pixels():
    spec = InputSpec(32, 64, "tight", resampling="torchvision")
    stripes = np.tile(np.uint8([0, 200, 0]), (96, 32))
    (view,) = views.plan(spec, 96, 96)
    assert (rendering.render(DecodedImage(Image.fromarray(stripes).convert("RGB"), 96, 96, 1), view) == 200).all()
    assert views.plan(spec, 40, 30)[0].size == (32, 42)


def test_tiles_grow_no_faster_than_the_pixels():
    small, large = (len(views.plan(TILED, 2560 * n, 1920 * n)) for n in (1, 4))
    assert 16 < small < large <= 17 * small


def perfect_model(view, objects):
    """It finds whatever part of an object the view shows."""
    boxes = view.to_network(objects).clip(0, view.size[::-1] * 2)
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)]
    return Detections(boxes, np.full(len(boxes), 0.9, np.float32), np.zeros(len(boxes), np.int32))


@given(st.floats(0, 1), st.floats(0, 1), st.sampled_from([10, 60, 100, 118, 130, 400, 1500]))
def test_an_object_anywhere_comes_back_once_and_whole(x, y, side):
    corner = np.array([x * (2560 - side), y * (1920 - side)])
    objects = np.concatenate([corner, corner + side])[None]
    plan = views.plan(TILED, 2560, 1920)
    merged = merging.merge(TILED, plan, [perfect_model(view, objects) for view in plan])
    np.testing.assert_allclose(merged.boxes, objects, atol=0.01)


def test_an_impossible_spec_is_refused():
    with pytest.raises(ValueError, match="overlap"):
        InputSpec(tiling=Tiling(1, 384))
