import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model.config import InputSpec, Tiling
from model.imaging import merging, rendering, views
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage, ImageTooLargeError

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


def merged_with(spec, size, in_whole, in_tiles):
    """Each a list of (box, score). A tile finds those that lie within it."""
    plan, results = views.plan(spec, *size), []
    for view in plan:
        given = in_whole if view is plan[0] else in_tiles
        rows = np.array([(*box, score) for box, score in given], np.float32).reshape(-1, 5)
        rows = rows[(rows[:, :2] >= view.crop[:2]).all(1) & (rows[:, 2:4] <= view.crop[2:]).all(1)]
        results.append(Detections(view.to_network(rows[:, :4]), rows[:, 4], np.zeros(len(rows), np.int32)))
    return merging.merge(spec, plan, results).boxes.round().tolist()


@pytest.mark.parametrize("score", [0.75, 0.95])
def test_legs_that_a_tile_takes_for_a_person_are_that_person(score):
    person, legs, passer_by = [100, 100, 260, 740], [110, 520, 250, 735], [240, 520, 340, 735]
    assert merged_with(TILED, (1000, 750), [(person, 0.9)], [(legs, score), (passer_by, 0.7)]) == [person, passer_by]


def test_a_doubtful_box_around_a_group_does_not_replace_its_members():
    group, member = [100, 100, 260, 740], [110, 520, 250, 735]
    assert merged_with(TILED, (1000, 750), [(group, 0.3)], [(member, 0.9)]) == [member, group]


def test_a_child_before_an_adult_counts_if_one_tile_shows_both():
    adult, child = [100, 20, 260, 400], [120, 200, 200, 390]
    assert merged_with(TILED, (1000, 750), [(adult, 0.9)], [(adult, 0.85), (child, 0.8)]) == [adult, child]


@pytest.mark.parametrize("size", [(3840, 300), (5120, 1440), (1080, 9000)])
def test_a_long_picture_is_searched_along_its_length(size):
    spec = InputSpec()
    whole, *tiles = views.plan(spec, *size)
    assert {(min(tile.size), max(tile.size)) for tile in tiles} == {(288, 512)}
    assert views.decoding_scale(spec, *size) == pytest.approx(288 / min(size))
    for start in np.linspace(0, max(size) - min(size) / 2, 40):
        corner = np.array([start, 10] if size[0] > size[1] else [10, start])
        objects = np.concatenate([corner, corner + min(size) / 2])[None]
        results = [perfect_model(whole, objects[:0]), *(perfect_model(tile, objects) for tile in tiles)]
        np.testing.assert_allclose(merging.merge(spec, [whole, *tiles], results).boxes, objects, atol=0.01)


def test_ordinary_screens_small_banners_and_converted_models_keep_one_view():
    assert [len(views.plan(InputSpec(), *size)) for size in [(1920, 1080), (3440, 1440), (728, 90)]] == [1, 1, 1]
    assert len(views.plan(InputSpec(800, 1333, "tight", resampling="torchvision"), 3840, 300)) == 1


@given(st.integers(1, 10**8), st.integers(1, 2000), st.sampled_from([64, 512, 2048]))
def test_no_length_gives_more_than_32_tiles(length, breadth, image_size):
    assert len(views.plan(InputSpec().with_long_side(image_size), length, breadth)) <= 33


def test_tiles_that_would_be_all_padding_are_refused():
    with pytest.raises(ImageTooLargeError, match="too thin"):
        views.plan(TILED, 100_000_000, 1)
    assert len(views.plan(TILED, 400_000, 300)) > 700


def test_an_impossible_spec_is_refused():
    with pytest.raises(ValueError, match="overlap"):
        InputSpec(tiling=Tiling(1, 384))
