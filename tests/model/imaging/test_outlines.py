import numpy as np
import pytest
import shapely
from pycocotools import mask as coco

from model.imaging import outlines
from model.imaging.outlines import RotatedBox

RING = shapely.box(2, 2, 18, 12) - shapely.box(6, 5, 10, 9)


def pixels(outline, height, width):
    return outlines.rasterize(outline, (0, 0, width, height), (height, width))


def from_grid(grid, box):
    (outline,) = outlines.from_grids([grid], [box])
    return outline


@pytest.mark.parametrize("seed", range(20))
def test_the_outline_of_a_mask_holds_exactly_its_pixels(seed):
    mask = np.random.default_rng(seed).random((17, 23)) < 0.1 + seed / 22
    outline = outlines.from_mask(mask)
    assert outline.is_valid
    assert (pixels(outline, 17, 23) == mask).all()
    assert outlines.area(outlines.to_rle(outlines.polygons(outline), (17, 23))) == mask.sum()
    parts = [part.ravel() for part in outlines.polygons(outline)]
    assert (coco.decode(coco.merge(coco.frPyObjects(parts, 17, 23))) == mask).all()


def test_a_hole_stays_one_for_a_program_that_fills_the_polygons():
    (polygon,) = outlines.polygons(RING)
    mask = coco.decode(coco.frPyObjects([polygon.ravel().tolist()], 14, 20))[..., 0]
    assert (mask.sum(), mask[5:9, 6:10].sum()) == (16 * 10 - 16, 0)


def test_parts_can_be_one_polygon():
    parts = shapely.MultiPolygon([RING, shapely.box(22, 1, 25, 4)])
    polygon = outlines.joined(outlines.polygons(parts))
    assert (coco.decode(coco.frPyObjects([polygon.ravel().tolist()], 14, 30))[..., 0] == pixels(parts, 14, 30)).all()


def test_a_grid_may_cover_any_box():
    assert outlines.rasterize(RING, (-2, 4, 14, 8), (1, 4)).tolist() == [[False, True, False, True]]


def test_a_grid_is_cut_between_its_cells_and_reaches_the_edges_of_its_box():
    grid = np.uint8([[255, 255, 0, 0]] * 4)
    assert from_grid(grid, (100, 50, 180, 70)).equals(shapely.box(100, 50, 140, 70))
    grid[:, 2] = 102  # so that the level lies five sixths of the way between two centres
    assert from_grid(grid, (100, 50, 180, 70)).bounds == (100, 50, 146.67, 70)


def test_a_speck_does_not_stretch_the_rotated_box():
    grid = np.zeros((28, 28), np.uint8)
    grid[:10], grid[26, 26], grid[4, 4] = 255, 200, 0
    assert from_grid(grid, (0, 0, 28, 28)).equals(shapely.box(0, 0, 28, 10))


def test_an_object_without_a_pixel_is_outlined_by_its_box():
    assert from_grid(np.zeros((4, 4), np.uint8), (1, 2, 5, 9)).equals(shapely.box(1, 2, 5, 9))


@pytest.mark.parametrize("most", [128, 140, 255])
def test_any_grid_gives_an_outline_within_its_box(most):
    for grid in np.random.default_rng(0).integers(0, most + 1, (20, 12, 12), np.uint8):
        outline = from_grid(grid, (10, 20, 310, 220))
        assert shapely.box(10, 20, 310, 220).covers(outline.envelope)
        assert outlines.polygons(outline)
        assert outlines.rotated_box(outline).width > 0


def test_a_grid_gives_the_same_outline_among_others_as_alone():
    random = np.random.default_rng(0)
    grids = [random.integers(0, most + 1, (12, 12), np.uint8) for most in (255, 0, 140, 129, 255, 100)]
    grids += [np.full((12, 12), 255, np.uint8)] * 2  # each reaches the edge that the next one starts at
    boxes = random.uniform(1, 300, (len(grids), 2, 2)).cumsum(1).reshape(-1, 4)
    assert outlines.from_grids(grids, boxes) == [*map(from_grid, grids, boxes)]
    assert outlines.from_grids([], boxes[:0]) == []


def test_a_box_without_area_has_no_polygon_and_no_pixel():
    outline = from_grid(np.full((4, 4), 255, np.uint8), (3, 2, 3, 8))
    assert (outlines.polygons(outline), outlines.area(outlines.to_rle([], (9, 9)))) == ([], 0)
    assert outlines.rotated_box(outline) == (3, 5, 6, 0, -90)


@pytest.mark.parametrize("angle", range(-90, 90, 15))
def test_the_rotated_box_of_a_bar_is_the_bar(angle):
    bar = RotatedBox(50, 40, 60, 10, angle)
    assert outlines.rotated_box(shapely.Polygon(outlines.corners(bar))) == bar


def test_an_angle_is_clockwise_on_the_screen():
    falling_to_the_right = shapely.Polygon([(1, 0), (11, 10), (10, 11), (0, 1)])
    assert outlines.rotated_box(falling_to_the_right).angle == 45
    assert outlines.rotated_box(shapely.box(0, 0, 4, 4)).angle == 0
