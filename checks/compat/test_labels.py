"""The labels that a release wrote, by `predict`, `check --export` or capture, are read as that release read them."""

import json
import shutil

import pytest

from app.capture.dataset import CapturedImages
from checks.compat.conftest import commands
from model.errors import UserError
from tests.support.service import Service
from tests.support.waiting import ROOT, wait_for
from training.datasets.load import load_reviewed

FORMATS = ["coco", "yolo", "voc"]


def read(tree, datasets, cwd):
    """Each dataset's boxes, by that tree's `check --export`."""
    files = [cwd / f"{tree.name}-{number}.json" for number in range(len(datasets))]
    commands(tree, [["check", "--data", d, "--export", f] for d, f in zip(datasets, files, strict=True)], cwd)
    for coco in (json.loads(file.read_text()) for file in files):
        images = {image["id"]: image["file_name"] for image in coco["images"]}
        names = {category["id"]: category["name"] for category in coco["categories"]}
        yield sorted((images[a["image_id"]], names[a["category_id"]], *a["bbox"]) for a in coco["annotations"])


def test_pre_labels_and_exports_keep_their_boxes(each_that_labels, tmp_path):
    release, stored = each_that_labels
    data = shutil.copytree(stored.data, tmp_path / "data")
    flags = [data / "train", "--model", stored.store, "--threshold=0.2"]
    lines = [["predict", *flags, "--format", kind, "--out", kind] for kind in FORMATS]
    commands(release, [*lines, ["check", "--data", data, "--export", data / "all.json"]], tmp_path)
    for mark in tmp_path.rglob("UNREVIEWED"):
        with pytest.raises(UserError, match="UNREVIEWED"):
            load_reviewed(mark.parent)
        mark.unlink()
    then, now = (list(read(tree, [*FORMATS, data / "all.json"], tmp_path)) for tree in (release, ROOT))
    assert all(then)
    assert now == then


def test_captured_images_keep_their_boxes_their_mark_and_their_records(each_that_labels, tmp_path):
    release, stored = each_that_labels
    store, captured = shutil.copytree(stored.store, tmp_path / "store"), tmp_path / "captured/detector"
    settings = {"capture_dir": captured.parent, "capture_share": 1}
    with Service(store, cwd=release, env={"PYTHONPATH": str(release)}, **settings) as service:
        for count, photo in enumerate(sorted(stored.data.glob("train/*.png"))[:2], 1):
            service.serving(1).detect(photo.read_bytes())
            wait_for(lambda n=count: service.metric("detector_captured_images_total", outcome="saved") == n, "capture")

    (images := CapturedImages(captured)).refresh()
    assert ([images.is_untouched(stem) for stem in images.records], images.reviewed) == ([True, True], set())
    with pytest.raises(UserError, match="UNREVIEWED"):
        load_reviewed(captured)
    (captured / "UNREVIEWED").unlink()
    (then,), (now,) = (read(tree, [captured], tmp_path) for tree in (release, ROOT))
    assert now == then != []
