import json

import pytest

from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put, put_image
from training.datasets.load import load
from training.datasets.records import DatasetError

LISTS = {
    "class_names.txt": "cat\ndog\n",
    "cfg/pets.names": "cat\ndog\n",
    "predefined_classes.txt": "cat\ndog\n",
    "label_list.txt": "0 cat\n1 dog\n",
    "classes.txt": "1: dog\n0: cat\n",
    "labelmap.txt": "# label:color_rgb:parts:actions\ncat:1,2,3::\ndog:4,5,6::\n",
    "classes.csv": "name,id\ndog,1\ncat,0\n",
    "classes.json": '["cat", "dog"]',
    "label_map.json": '{"dog": 1, "cat": 0}',
    "categories.json": '[{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]',
    "classes.yaml": "classes: [cat, dog]",
    "label_map.pbtxt": "item { id: 1 name: 'cat' }\nitem { id: 2 name: 'dog' }",
}


def put_table(root, names):
    put_image(root / "a.jpg")
    rows = "".join(f"a.jpg,{name},{number},1,50,50\n" for number, name in enumerate(names))
    put(root / "labels.csv", "filename,class,xmin,ymin,xmax,ymax\n" + rows)


def names_in(root):
    return [name for name, *_ in labels_of(load(root))["train/a"]]


@pytest.mark.parametrize("file", LISTS)
def test_a_list_of_classes_may_have_any_usual_name_and_form(file, tmp_path):
    datasets.yolo(tmp_path, names="#")
    put(tmp_path / file, LISTS[file])
    dataset = load(tmp_path)
    assert (labels_of(dataset), problems_of(dataset)) == (LABELS, [])


def test_classes_txt_comes_before_other_lists_which_must_agree(tmp_path):
    datasets.yolo(tmp_path, names=None)
    put(tmp_path / "coco.names", "person\nbicycle\ncar\n")
    assert labels_of(load(tmp_path)) == LABELS
    (tmp_path / "classes.txt").rename(tmp_path / "pets.names")
    with pytest.raises(DatasetError, match=r"pets\.names and coco\.names .*--exclude"):
        load(tmp_path)
    assert labels_of(load(tmp_path, exclude=["coco.names"])) == LABELS


@pytest.mark.parametrize(
    "names", [["1 euro", "2 euro"], ["0 to 9", "10 to 19"], ["0 days", "1 days"], ["16:9", "1:1"], ["wide", "1:1"]]
)
def test_names_may_hold_numbers(names, tmp_path):
    datasets.yolo(tmp_path, names=None)
    put(tmp_path / "classes.txt", "\n".join(names))
    assert load(tmp_path).classes == names


@pytest.mark.parametrize(
    ("numbers", "listed", "expected"),
    [
        ("10", "cat dog ant", ["dog", "cat"]),
        ("21", "cat dog", ["dog", "cat"]),
        ("21", "cat dog ant", ["2", "1"]),
        ("10", "1 2 0", ["1", "0"]),
        ("10", "", ["1", "0"]),
    ],
)
def test_numbers_get_their_names_from_a_list_that_they_fit_in_one_way(numbers, listed, expected, tmp_path):
    put_table(tmp_path, numbers)
    put(tmp_path / "classes.txt", listed.replace(" ", "\n"))
    assert names_in(tmp_path) == expected


@pytest.mark.parametrize("other", ["Red Fox", "RED  FOX", "red_fox", "red-fox", "redfox", "red fox.", "ｒｅｄ fox"])  # noqa: RUF001
def test_names_that_differ_in_case_or_spacing_are_one_class_in_its_commonest_spelling(other, tmp_path):
    put_table(tmp_path, [other, "red fox", "red fox"])
    dataset = load(tmp_path)
    assert (dataset.classes, problems_of(dataset)) == (["red fox"], [("similar-classes", ".", None)])


@pytest.mark.parametrize(("listed", "expected"), [("A", "AAA"), ("a\nA", "aaA")])
def test_the_datasets_list_chooses_the_spelling_or_keeps_both(listed, expected, tmp_path):
    put_table(tmp_path, "aaA")
    put(tmp_path / "classes.txt", listed)
    assert names_in(tmp_path) == list(expected)


def test_letters_that_a_format_lists_stay_apart(tmp_path):
    datasets.yolo(tmp_path, names="names: [a, A]")
    assert load(tmp_path).classes == ["a", "A"]


def test_coco_files_of_two_splits_may_spell_a_class_differently(tmp_path):
    datasets.coco(tmp_path)
    path = tmp_path / "annotations/instances_val2017.json"
    put(path, path.read_text().replace('"cat"', '"Cat"'))
    assert labels_of(load(tmp_path)) == LABELS


def test_coco_as_other_scripts_write_it(tmp_path):
    put_image(tmp_path / "a.jpg")
    put(tmp_path / "classes.txt", "cat\ndog\n")
    images = [{"image_id": 7, "coco_url": "http://example.com/val2017/a.jpg"}]
    boxes = [{"image_id": "007", "category_id": 1, "bbox": "[1, 2, 3, 4]"}, {"image_id": 7.0, "category_id": 0}]
    boxes[1]["bbox"] = ["5", 6, 7, 8]
    put(tmp_path / "all.json", json.dumps({"images": images, "annotation": boxes}))
    assert labels_of(load(tmp_path)) == {"train/a": [("dog", 1, 2, 4, 6), ("cat", 5, 6, 12, 14)]}
