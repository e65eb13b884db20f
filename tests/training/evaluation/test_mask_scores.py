import contextlib
import io
import json

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from model.errors import UserError
from rcnn_serve import Predictor
from tests.support.command import rcnn_serve
from tests.support.datasets import put
from tests.support.outliner import triangle
from tests.support.pictures import encode
from training.evaluate import evaluate


def label(folder, *bulges):
    """A red triangle in each photo. Its outline bulges by so many pixels, or is left out for None."""
    images, annotations = [], []
    for n, bulge in enumerate(bulges, 1):
        x = 10 * n
        put(folder / f"{n}.png", encode(triangle(corners=[(x, 10), (x + 59, 10), (x, 69)])))
        polygons = [] if bulge is None else [[x, 10, x + 60, 10, x + 30 + bulge, 40 + bulge, x, 70]]
        images.append({"id": n, "file_name": f"{n}.png", "width": 128, "height": 96})
        annotations.append(
            {"id": n, "image_id": n, "category_id": 1, "bbox": [x, 10, 60, 60], "segmentation": polygons}
            | {"area": 1800, "iscrowd": 0}
        )
    content = {"info": {}, "images": images, "annotations": annotations, "categories": [{"id": 1, "name": "red"}]}
    return put(folder / "labels.json", json.dumps(content))


def test_mask_ap_is_what_pycocotools_makes_of_the_labels_and_the_replies(outliner, tmp_path):
    file = label(tmp_path / "data", 0, 7, 12, 22)
    scores = evaluate(file.parent, outliner, masks=True, out=tmp_path / "out")
    results = Predictor(outliner)([file.parent / f"{n}.png" for n in range(1, 5)], masks=True)
    replies = [
        {"image_id": n, "category_id": 1, "score": found["score"], "segmentation": found["mask"]}
        for n, result in enumerate(results, 1)
        for found in result.to_dict("rle")["detections"]
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        theirs = COCOeval(truth := COCO(file), truth.loadRes(replies), "segm")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert (scores.mask_map, scores.mask_map50) == pytest.approx(theirs.stats[:2])
    assert 0.4 < scores.mask_map < 0.8 < scores.map
    assert scores.to_pandas().loc["red", "mask_ap"] == scores.mask_map
    assert f"mask mAP@[.5:.95] {scores.mask_map:.3f}" in scores.report.read_text()
    assert scores.class_tables()[1].rows[0] == ["red", 4, f"{scores.mask_map50:.3f}", f"{scores.mask_map:.3f}"]
    assert evaluate(file.parent, outliner).mask_map is None


def test_an_object_without_an_outline_is_neither_missed_nor_a_false_alarm(outliner, tmp_path):
    label(tmp_path / "data", None, 0, None)
    done = rcnn_serve("evaluate", "--model", outliner, "--data", "data", "--masks", "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (report["mask_map50"], report["classes"]["red"]["mask_ap50"]) == pytest.approx((1, 1))


def test_a_model_or_labels_without_masks_are_refused(spotter, outliner, tmp_path):
    label(tmp_path, None)
    for model, reason in ((spotter, "gives no masks"), (outliner, "have no outlines")):
        with pytest.raises(UserError, match=reason):
            evaluate(tmp_path, model, masks=True)
