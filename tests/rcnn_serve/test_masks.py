import pickle
import tracemalloc

import numpy as np
import pytest
import shapely
from PIL import Image
from pycocotools import mask as coco

from model.config import MASK_SIDE
from model.imaging import outlines
from model.imaging.inputs import Input
from model.inference import single_image
from model.inference.loading import load
from model.inference.onnx import OnnxBackend
from model.inference.sizes import resized
from model.store.manifest import read_manifest
from rcnn_serve import Predictor, UserError
from tests.support.outliner import iou, red_pixels, triangle
from tests.support.pictures import as_stored, encode, picture

GREEN, BLUE = (90, 10, 120, 40), (90, 50, 120, 90)
SCENE = triangle(green=GREEN, blue=BLUE)


@pytest.fixture(scope="module")
def predictor(outliner):
    return Predictor(outliner)


@pytest.fixture
def outlined(monkeypatch):
    """How many boxes the head is run for, in each view."""
    counts, with_masks = [], OnnxBackend.with_masks

    def counting(*arguments):
        results = with_masks(*arguments)
        counts.extend(len(grids) for _, grids in results)
        return results

    monkeypatch.setattr(OnnxBackend, "with_masks", counting)
    return counts


def test_a_result_has_masks_polygons_areas_and_rotated_boxes_that_agree(predictor):
    result = predictor(SCENE, masks=True)
    assert (result.masks.shape, result.masks.dtype) == ((2, 96, 128), bool)
    assert iou(result.masks[0], red_pixels(SCENE)) > 0.95
    assert result.areas.tolist() == [result.masks[0].sum(), 900]
    assert shapely.Polygon(*result.polygons[1]).equals(shapely.box(*GREEN))
    assert result.rotated_boxes[1].tolist() == [105, 25, 30, 30, 0]
    plain = predictor(SCENE)
    assert (plain.boxes == result.boxes).all()
    assert (plain.masks, plain.polygons, plain.areas, plain.rotated_boxes) == (None,) * 4
    assert plain.to_dict()["detections"][0].keys() == {"label", "score", "box"}


def test_both_forms_give_that_mask_in_pycocotools(predictor):
    result = predictor(SCENE, masks=True)
    polygons, rle = (result.to_dict(form)["detections"][0] for form in ("polygons", "rle"))
    assert (coco.decode(rle["mask"]) == result.masks[0]).all()
    assert (coco.decode(coco.merge(coco.frPyObjects(polygons["mask"]["polygons"], 96, 128))) == result.masks[0]).all()
    assert polygons["area"] == rle["area"] == result.areas[0]
    with pytest.raises(UserError, match="'polygons' or 'rle'"):
        result.to_dict("png")


@pytest.mark.parametrize("angle", [-75, -45, -10, 0, 20, 60])
def test_a_bar_has_its_angle(predictor, angle):
    corners = outlines.corners(outlines.RotatedBox(256, 192, 300, 60, angle)).ravel().tolist()
    (found,) = predictor(triangle((512, 384), corners), masks=True).rotated_boxes
    assert found[:4] == pytest.approx((256, 192, 300, 60), abs=300 / MASK_SIDE + 4)  # a cell, and an input pixel
    assert found[4] == pytest.approx(angle, abs=1.5)


def test_the_head_runs_only_when_asked_and_only_for_what_is_returned(predictor, outlined):
    predictor(SCENE)
    assert outlined == []
    choices = {}, {"threshold": 0.1}, {"threshold": 0.1, "labels": "blue"}, {"max_detections": 1}, {"labels": []}
    results = [predictor(SCENE, masks=True, **choice) for choice in choices]
    assert outlined == [len(result.masks) for result in results] == [2, 3, 1, 1, 0]
    assert results[2].areas.tolist() == [30 * 40]
    assert (results[4].rotated_boxes.shape, results[4].polygons, len(results[4].to_supervision())) == ((0, 5), [], 0)


def test_a_model_without_a_head_says_so_before_any_image_is_read(spotter):
    for call in (Predictor(spotter), Predictor(spotter).stream):
        with pytest.raises(UserError, match="gives no masks"):
            call("missing.jpg", masks=True)


def test_masks_follow_a_selection_a_list_a_stream_and_a_pickle(predictor):
    result, other = predictor([SCENE, picture()], masks=True)
    assert (result["green"].areas.tolist(), other.areas.tolist()) == ([900], [1200])
    assert (pickle.loads(pickle.dumps(result[::-1])).masks == result.masks[::-1]).all()
    assert [each.areas.tolist() for each in predictor.stream([picture()] * 2, masks=True)] == [[1200]] * 2


def test_a_mask_is_of_the_upright_image(predictor):
    stored, exif = as_stored(SCENE, 6)
    assert iou(predictor(encode(stored, exif=exif), masks=True).masks[0], red_pixels(SCENE)) > 0.95


def test_pandas_and_supervision_carry_them(predictor):
    result = predictor(SCENE, masks=True)
    row, theirs = result.to_pandas().iloc[1], result.to_supervision()
    assert (row["area"], row["rotated_x"], row["rotated_angle"]) == (900, 105, 0)
    assert (theirs.mask == result.masks).all()
    assert theirs.data["xyxyxyxy"][1].tolist() == [[90, 10], [120, 10], [120, 40], [90, 40]]


def test_a_cut_out_holds_nothing_of_the_background(predictor):
    result = predictor(SCENE, masks=True)
    cut = result.crops()[0]
    assert (cut.mode, cut.getpixel((5, 5)), cut.getpixel((50, 50))) == ("RGBA", (255, 0, 0, 255), (0, 0, 0, 0))
    assert np.count_nonzero(np.asarray(cut)[..., 3]) == result.areas[0]


def test_the_drawing_tints_the_object_and_not_the_rest_of_its_box(predictor):
    drawn = predictor(SCENE, masks=True).draw()
    assert drawn.getpixel((30, 45)) != SCENE.getpixel((30, 45)) == predictor(SCENE).draw().getpixel((30, 45))
    assert drawn.getpixel((70, 62)) == SCENE.getpixel((70, 62))


def test_tiles_outline_what_the_whole_view_cannot_see(outliner):
    image = triangle((640, 480), [(300, 200), (316, 200), (300, 216)], green=(20, 20, 400, 120))
    result = Predictor(outliner, tile=True)(image, masks=True, max_detections=2)
    assert result.labels == ["red", "green"]
    assert iou(result.masks[0], red_pixels(image)) > 0.95
    assert result.areas[1] == pytest.approx(380 * 100, rel=0.03)


@pytest.mark.parametrize("tile", [False, True])
def test_given_boxes_are_outlined(outliner, tile):
    image = triangle((384, 288), [(200, 100), (230, 100), (200, 130)], green=(10, 200, 370, 230))
    manifest = read_manifest(outliner)
    backend, spec = load(outliner, manifest).backend, resized(manifest, None, tile).config.input
    boxes = [[-5, 190, 390, 240], [195, 95, 235, 135], [10, 10, 30, 30]]
    bar, red, nothing = single_image.outline(backend, spec, Input.of(image, "").open(), np.array(boxes))
    assert iou(outlines.rasterize(red, (0, 0, 384, 288), (288, 384)), red_pixels(image)) > (0.95 if tile else 0.85)
    assert bar.area == pytest.approx(360 * 30, rel=0.06)
    assert nothing.bounds == (10, 10, 30, 30)
    assert single_image.outline(backend, spec, Input.of(image, "").open(), np.zeros((0, 4))) == []


def test_a_hundred_objects_in_48_megapixels_need_no_mask_of_that_size(predictor):
    small = predictor(SCENE, masks=True)
    found = small.detections.select(np.zeros(100, int))
    found = found._replace(boxes=found.boxes * 62.5)
    result = type(small).of(Input("large", Image.new("1", (1, 1))), 8000, 6000, found, predictor.classes)
    tracemalloc.start()
    try:
        detections = result.to_dict("rle")["detections"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert detections[99]["area"] == pytest.approx(small.areas[0] * 62.5**2, rel=0.02)
    assert peak < 8000 * 6000 / 10
