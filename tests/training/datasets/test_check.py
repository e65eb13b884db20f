import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from model.errors import UserError
from model.store.versions import open_model
from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put, put_image, voc_xml
from tests.support.users import forbidden_folder
from tests.support.waiting import ROOT
from training.check import main
from training.datasets.export import export
from training.datasets.load import load
from training.datasets.records import Kind
from training.evaluation.split import split_for_run
from training.reporting.contact_sheets import draw_sheets


def check(*arguments, prelude=""):
    script = f"import runpy, sys\n{prelude}\nrunpy.run_module('training.check', run_name='__main__')"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)


def test_a_bad_box_is_mended_or_skipped_and_named_with_its_line(tmp_path):
    datasets.voc_beside(tmp_path)
    bad = [(9, 9, 5, 20), (9, 9, 9, 20), (300, 0, 320, 9), (150, 50, 250, 90)]
    put(tmp_path / "train/b.xml", voc_xml([("dog", *box) for box in bad]))
    dataset = load(tmp_path)
    kinds = ["flipped-box", "empty-box", "outside-box", "clipped-box"]
    assert set(problems_of(dataset)) == {(kind, "train/b.xml", line) for line, kind in enumerate(kinds, 2)}
    assert labels_of(dataset) == LABELS | {"train/b": [("dog", 5, 9, 9, 20), ("dog", 150, 50, 200, 90)]}


def test_missing_corrupt_unlabelled_and_repeated_images_are_reported_and_nothing_is_changed(tmp_path):
    datasets.voc_beside(tmp_path)
    for name in ("train/gone", "train/cut", "val/twin"):
        put(tmp_path / f"{name}.xml", voc_xml([("cat", 1, 1, 9, 9)]))
    put(tmp_path / "train/cut.jpg", (tmp_path / "train/a.jpg").read_bytes()[:-200])
    shutil.copy(tmp_path / "train/a.jpg", tmp_path / "val/twin.jpg")
    put_image(tmp_path / "train/bare.jpg")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert {(kind, file) for kind, file, _ in problems_of(load(tmp_path))} == {
        ("missing-image", "train/gone.xml"),
        ("corrupt-image", "train/cut.jpg"),
        ("duplicate", "val/twin.jpg"),
        ("unlabelled", "train/bare.jpg"),
    }
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_an_empty_label_file_is_background_and_no_label_file_is_so_only_on_request(tmp_path):
    datasets.yolo(tmp_path)
    for name in ("empty", "bare"):
        put_image(tmp_path / f"train/images/{name}.jpg")
    put(tmp_path / "train/labels/empty.txt", "")
    assert labels_of(load(tmp_path)) == LABELS | {"train/empty": []}
    assert labels_of(load(tmp_path, unlabelled="background")) == LABELS | {"train/empty": [], "train/bare": []}


def test_a_class_without_boxes_is_dropped_and_a_rare_one_flagged(tmp_path):
    datasets.yolo(tmp_path, names="names: [cat, dog, yeti]")
    dataset = split_for_run(load(tmp_path))
    assert dataset.classes == ["cat", "dog"]
    assert [(p.kind, p.message.split()[2]) for p in dataset.problems] == [
        ("empty-class", "yeti"),
        ("rare-class", "cat"),
        ("rare-class", "dog"),
    ]


def test_difficult_and_crowd_flags_are_read(tmp_path):
    put_image(tmp_path / "voc/a.jpg")
    put(tmp_path / "voc/a.xml", voc_xml([("cat", 1, 1, 9, 9)], extra="<difficult>1</difficult>"))
    datasets.coco(tmp_path / "coco")
    path = tmp_path / "coco/annotations/instances_val2017.json"
    path.write_text(path.read_text().replace('"bbox"', '"iscrowd": 1, "bbox"'))
    assert load(tmp_path / "voc").splits["train"][0].kinds.tolist() == [Kind.DIFFICULT]
    assert load(tmp_path / "coco").splits["val"][0].kinds.tolist() == [Kind.CROWD]


def test_a_held_out_split_comes_from_train_and_no_image_changes_sides(tmp_path):
    def grow(names):
        for name in names:
            put_image(tmp_path / f"{name}.jpg")
            put(tmp_path / f"{name}.xml", voc_xml([("cat", 1, 1, 9, 9)]))
        return {
            split: {sample.name for sample in samples}
            for split, samples in split_for_run(load(tmp_path)).splits.items()
        }

    before = grow(f"{split}/{split}{n}" for split in ("train", "test") for n in range(50))
    after = grow(f"train/more{n}" for n in range(60))
    assert len(before["test"]) == len(after["test"]) == 50
    assert before["val"] < after["val"]
    assert before["train"] < after["train"]


def test_json_goes_alone_to_standard_output_and_small_objects_are_flagged(tmp_path):
    datasets.voc_beside(tmp_path)
    put(tmp_path / "val/c.xml", voc_xml([("cat", 0, 0, 2, 2)]))
    result = check("--data", tmp_path, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["classes"]) == (0, ["cat", "dog"])
    assert (report["splits"]["train"]["images"], report["splits"]["train"]["boxes"]) == (2, 3)
    assert [p["file"] for p in report["problems"] if p["kind"] == "too-small"] == ["val/c.jpg"]


@pytest.mark.parametrize("photos", [25, 100])
def test_it_shows_and_exports_the_split_that_a_run_uses(tmp_path, photos):
    datasets.voc_beside(tmp_path / "data", {str(n): LABELS["train/a"] for n in range(photos)})
    result = check("--data", tmp_path / "data", "--json", "--export", tmp_path / "all.json", "--store", tmp_path / "s")
    used = {name: len(split) for name, split in split_for_run(load(tmp_path / "data")).splits.items()}
    assert list(used) == ["train", "val"][: 1 if photos == 25 else 2]
    assert {name: split["images"] for name, split in json.loads(result.stdout)["splits"].items()} == used
    assert Counter(image["split"] for image in json.loads((tmp_path / "all.json").read_text())["images"]) == used


def test_it_says_that_a_run_could_not_replace_the_live_version(tmp_path, spotter):
    open_model(tmp_path / "store").publish(spotter)
    datasets.voc_beside(tmp_path / "data", {"a": [(name, 1, 1, 90, 90) for name in ("red", "green", "Blau")]})
    flags = ["--data", tmp_path / "data", "--store", tmp_path / "store", "--rename", "blau=blue"]
    assert "only with --force: there is too little evidence" in check(*flags).stdout


@pytest.mark.parametrize("flag", ["--export", "--draw"])
def test_it_says_that_it_cannot_write_before_it_reads(flag, monkeypatch):
    with forbidden_folder() as folder:
        monkeypatch.setattr(sys, "argv", ["check", "--data=missing", f"{flag}={folder}/new"])
        monkeypatch.setattr("model.extras.require", lambda _: None)  # this user may not look into the environment
        with pytest.raises(UserError, match=r"Cannot write.*belongs to"):
            main()


def test_names_reach_the_terminal_as_text(tmp_path):
    put_image(tmp_path / "a.jpg")
    put(tmp_path / "labels.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,[bold]\x1b[2Jcat,1,1,90,90")
    assert r"[bold]\x1b[2Jcat" in check("--data", tmp_path).stdout


@pytest.mark.parametrize(
    ("prelude", "cause"), [("", "no usable boxes"), ("sys.modules['rich'] = None", "needs the [train] extra")]
)
def test_a_failure_is_one_message_and_a_nonzero_status(prelude, cause, tmp_path):
    result = check("--data", tmp_path, prelude=prelude)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


def test_export_and_draw_show_what_was_read_and_do_not_become_data(tmp_path):
    datasets.voc_beside(tmp_path)
    put(tmp_path / "val/c.xml", voc_xml([("cat", 150, 80, 50, 20)], extra="<difficult>1</difficult>"))
    put(tmp_path / "UNREVIEWED", "")
    before = problems_of(load(tmp_path))
    result = check("--data", tmp_path, "--export", tmp_path / "out.json", "--draw", tmp_path / "sheets")
    assert (result.returncode, "nobody has reviewed" in result.stdout) == (0, True)

    exported = COCO(tmp_path / "out.json")
    (ignored,) = exported.loadAnns(exported.getAnnIds(iscrowd=True))
    assert (exported.imgs[ignored["image_id"]]["file_name"], ignored["bbox"]) == ("val/c.jpg", [50, 20, 100, 60])
    sheets = json.loads((tmp_path / "sheets/contact-sheets.json").read_text())["sheets"]
    assert sheets == {
        "class-001-cat.jpg": {"train/a.jpg": "cat", "val/c.jpg": "cat"},
        "class-002-dog.jpg": {"train/a.jpg": "dog", "train/b.jpg": "dog"},
        "problems-001.jpg": {"val/c.jpg": "flipped-box"},
    }
    with Image.open(tmp_path / "sheets/problems-001.jpg") as sheet:
        lower_edge = np.asarray(sheet.convert("L"))[110 + 79, 60 + 55 : 60 + 145]  # 200x100, centred in 320x320
    assert np.abs(lower_edge.astype(int) - 0x75).max() < 20
    assert set(problems_of(load(tmp_path))) == {*before, ("own-output", "sheets", None)}


def test_neither_export_nor_draw_replaces_or_hides_anything(tmp_path):
    datasets.coco(tmp_path)
    dataset = load(tmp_path)
    with pytest.raises(UserError, match="exists already"):
        export(dataset, tmp_path / "annotations/instances_val2017.json")
    draw_sheets(dataset, tmp_path / "val2017")
    with pytest.raises(UserError, match=r"already holds contact-sheets\.json"):
        draw_sheets(dataset, tmp_path / "val2017")
    again = load(tmp_path)
    assert (labels_of(again), problems_of(again)) == (LABELS, [("own-output", "val2017", None)])


def test_a_zip_is_not_exported_over_itself(tmp_path):
    datasets.coco(tmp_path / "cells")
    path = Path(shutil.make_archive(tmp_path / "cells", "zip", tmp_path / "cells"))
    before, result = path.read_bytes(), check("--data", path, "--export", path)
    assert (result.returncode, "exists already" in result.stderr, path.read_bytes()) == (1, True, before)
