import json

import pytest

from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put, put_image
from training.datasets.load import load
from training.datasets.records import DatasetError

SPOTS = [(-0.3, -0.4), (0.4, 0.1), (0.0, 0.3), (-0.2, 0.2)]  # keypoints, in shares of the box from its centre


def rewrite(root, row):
    for path in root.glob("*/labels/*.txt"):
        rows = [line.split() for line in path.read_text().splitlines()]
        path.write_text("".join(f"{name} {row(*map(float, box))}\n" for name, *box in rows))


def box(x, y, w, h):
    return f"{x} {y} {w} {h}"


def pose(flag):
    return lambda x, y, w, h: box(x, y, w, h) + "".join(f" {x + dx * w} {y + dy * h} {flag}" for dx, dy in SPOTS)


def outline(*points):
    return lambda x, y, w, h: " ".join(f"{x + dx * w / 2:g} {y + dy * h / 2:g}" for dx, dy in points)


DIAMOND = outline((0, -1), (1, 0), (0, 1), (-1, 0))
PENTAGON = outline((0, -1), (1, 0), (0.5, 1), (-0.5, 1), (-1, 0))


@pytest.mark.parametrize("tail", ["", " 0.87", " 14", " 0.87 1", " 0.87 14"])
@pytest.mark.parametrize("row", [box, pose(2), pose(0.93), DIAMOND], ids=["box", "pose", "predicted pose", "oriented"])
def test_what_follows_the_shape_is_no_part_of_it(row, tail, tmp_path):
    datasets.yolo(tmp_path)
    rewrite(tmp_path, lambda *values: row(*values) + tail)
    assert labels_of(load(tmp_path)) == LABELS


@pytest.mark.parametrize("tail", ["", " 0.07", " 14", " 0.07 14"])
def test_a_polygon_may_have_a_confidence_and_a_track_id(tail, tmp_path):
    datasets.yolo(tmp_path)
    rewrite(tmp_path, lambda *values: PENTAGON(*values) + tail)
    assert labels_of(load(tmp_path)) == LABELS


def test_outlines_along_the_images_edge_are_no_keypoints(tmp_path):
    datasets.yolo(tmp_path)
    rewrite(tmp_path, lambda *_: "0.4 0.5 0.6 0.5 1 1 0 1")
    assert labels_of(load(tmp_path))["val/c"] == [("cat", 0, 50, 200, 100)]


def test_a_track_id_may_come_before_the_box(tmp_path):
    datasets.yolo(tmp_path)
    rewrite(tmp_path, lambda *values: f"7 {box(*values)}")
    assert labels_of(load(tmp_path)) == LABELS


def test_keypoints_without_flags_need_the_yaml_or_a_choice(tmp_path):
    datasets.yolo(tmp_path)
    rewrite(tmp_path, pose(""))
    with pytest.raises(
        DatasetError, match=r"a\.txt, line 1: .* box .* polygon .*--yolo-rows box or --yolo-rows polygon"
    ):
        load(tmp_path)
    assert labels_of(load(tmp_path, yolo_rows="box")) == LABELS
    assert labels_of(load(tmp_path, yolo_rows="polygon")) != LABELS
    put(tmp_path / "data.yaml", "names: [cat, dog]\nkpt_shape: [17, 3]")
    assert labels_of(load(tmp_path)) == LABELS


@pytest.mark.parametrize("path", ["versions/v2", "./versions/v2/", "/home/me/versions/v2", "../datasets/v2"])
def test_the_yamls_path_picks_a_version(path, tmp_path):
    datasets.yolo(tmp_path / "versions/v1", {"train/a": [("dog", 1, 1, 9, 9)], "test/z": [("dog", 1, 1, 9, 9)]})
    datasets.yolo(tmp_path / "versions/v2")
    put(tmp_path / "data.yaml", f"path: {path}\ntrain: train/images\nval: val/images\nnames: [cat, dog]")
    dataset = load(tmp_path, unlabelled="background")
    assert (labels_of(dataset), problems_of(dataset)) == (LABELS, [("unlisted", "data.yaml", None)])


def test_two_exports_that_number_their_classes_differently_are_not_mixed(tmp_path):
    datasets.yolo(tmp_path / "one")
    datasets.yolo(tmp_path / "two", names="names: [dog, cat]")
    with pytest.raises(DatasetError, match="number the classes differently"):
        load(tmp_path)


def test_label_studios_notes_number_the_classes_and_its_empty_files_are_unlabelled(tmp_path):
    datasets.yolo(tmp_path, names=None)
    put(tmp_path / "classes.txt", "dog\ncat\n")
    categories = [{"id": "1", "name": "dog"}, {"id": "0", "name": "cat"}]
    put(tmp_path / "notes.json", json.dumps({"categories": categories, "info": {"contributor": "Label Studio"}}))
    put_image(tmp_path / "train/images/unopened.jpg")
    put(tmp_path / "train/labels/unopened.txt", "")
    assert labels_of(load(tmp_path)) == LABELS
    assert labels_of(load(tmp_path, unlabelled="background")) == LABELS | {"train/unopened": []}
    for listed, classes in {"kitten\ndog": ["kitten", "dog"], "dog\nkitten": ["cat", "dog"]}.items():
        put(tmp_path / "classes.txt", listed)
        assert load(tmp_path).classes == classes
