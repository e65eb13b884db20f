"""Two sets of labels for the same images, and two images for the same labels."""

import json
import shutil

import pytest

from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put, put_image, voc_xml
from training.datasets.load import load
from training.datasets.records import DatasetError

SWAPPED = {name: [({"cat": "dog", "dog": "cat"}[c], *box) for c, *box in boxes] for name, boxes in LABELS.items()}


def without(root, *paths):
    return load(root, exclude=list(paths))


@pytest.mark.parametrize(
    ("images", "own", "other"),
    [
        ("site-images-data", "site-images-annotations", "site-images-annotations-new"),
        ("JPEGImages", "Annotations", "Annotations_old"),
        ("images", "labels", "backup/labels"),
        ("day2", "day2", "day1"),
    ],
)
def test_the_folder_that_goes_with_the_images_is_read_and_the_other_is_named(images, own, other, tmp_path):
    datasets.voc_standard(tmp_path, LABELS, images, own)
    datasets.voc_standard(tmp_path, SWAPPED, images, other)
    dataset = load(tmp_path)
    assert (labels_of(dataset), problems_of(dataset)) == (LABELS, [("other-labels", f"{other}/*.xml", None)])
    assert labels_of(without(tmp_path, f"{own}/*.xml")) == SWAPPED


def test_a_second_set_gives_no_labels_to_the_images_that_the_first_leaves_out(tmp_path):
    datasets.voc_standard(tmp_path)
    datasets.voc_standard(tmp_path, SWAPPED | {"train/d": [("ant", 1, 1, 9, 9)]}, annotations="Annotations_fine")
    assert labels_of(load(tmp_path)) == LABELS


@pytest.mark.parametrize("folders", [("labels_coarse", "labels_fine"), ("ann/v1", "ann/v2"), ("labels", "xml")])
def test_two_folders_with_an_equal_claim_need_a_choice_unless_they_agree(folders, tmp_path):
    for folder in folders:
        datasets.voc_standard(tmp_path, annotations=folder)
    assert labels_of(load(tmp_path)) == LABELS
    datasets.voc_standard(tmp_path, SWAPPED, annotations=folders[1])
    with pytest.raises(DatasetError, match=f"--exclude '{folders[0]}/.*--exclude '{folders[1]}/"):
        load(tmp_path)
    assert labels_of(without(tmp_path, f"./{folders[0]}/")) == SWAPPED


def test_two_files_that_disagree_need_a_choice(tmp_path):
    datasets.coco(tmp_path, file="annotations/old_{}.json")
    datasets.coco(tmp_path, SWAPPED, file="annotations/new_{}.json")
    with pytest.raises(DatasetError, match=r"--exclude annotations/new_train\.json or --exclude annotations/old_"):
        load(tmp_path)
    assert labels_of(without(tmp_path, "annotations/new_*")) == LABELS


def test_an_image_whose_boxes_two_files_share_out_is_skipped(tmp_path):
    for file, names in {"first": "abc", "second": "cde"}.items():
        for name in names:
            put_image(tmp_path / f"{name}.jpg")
        rows = "".join(f"{name}.jpg,cat,1,1,{len(file) * 10},9\n" for name in names)
        put(tmp_path / f"{file}.csv", f"filename,class,xmin,ymin,xmax,ymax\n{rows}")
    assert sorted(chosen(tmp_path)) == ["a.jpg", "b.jpg", "d.jpg", "e.jpg"]


def put_copies(root, *folders, size=(200, 100)):
    for folder in folders:
        put_image(root / folder / "a.jpg", size)


def chosen(root, **choices):
    return [sample.name for sample in load(root, **choices).samples]


@pytest.mark.parametrize("drawn", ["annotated", "images_with_boxes", "labels/preview", "gt", "images/drawn"])
def test_drawn_copies_give_way_to_the_formats_own_folder(drawn, tmp_path):
    put_copies(tmp_path, "images", drawn)
    put(tmp_path / "labels/a.txt", "0 0.5 0.5 0.5 0.5")
    dataset = load(tmp_path, unlabelled="background")
    assert [sample.name for sample in dataset.samples] == ["images/a.jpg"]
    assert ("duplicate", drawn, None) in problems_of(dataset)


@pytest.mark.parametrize("tag", ["<folder>raw</folder>", r"<path>C:\me\Raw\a.jpg</path>"])
def test_the_folder_that_a_label_file_states_settles_it(tag, tmp_path):
    put_copies(tmp_path, "images", "raw")
    put(tmp_path / "xml/a.xml", voc_xml([("cat", 1, 1, 9, 9)], "a.jpg").replace("<filename>", f"{tag}<filename>"))
    assert chosen(tmp_path) == ["raw/a.jpg"]


def test_the_stated_size_settles_it_or_else_the_message_names_the_flag(tmp_path):
    put_copies(tmp_path, "raw")
    put_copies(tmp_path, "my plots", size=(320, 240))
    content = {"images": [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}]}
    content["annotations"] = [{"image_id": 1, "category_id": 1, "bbox": [1, 1, 8, 8]}]
    put(tmp_path / "all.json", json.dumps(content))
    assert chosen(tmp_path) == ["raw/a.jpg"]
    shutil.copy(tmp_path / "raw/a.jpg", tmp_path / "my plots")
    with pytest.raises(DatasetError, match="--exclude 'my plots' or --exclude raw"):
        load(tmp_path)
    assert chosen(tmp_path, exclude=["my plots"]) == ["raw/a.jpg"]
