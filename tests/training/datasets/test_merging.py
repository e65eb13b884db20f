import argparse
import shutil

import pytest

from model.errors import UserError
from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put
from training.datasets.arguments import add_data_arguments, dataset_from
from training.datasets.load import load
from training.evaluation.split import split_for_run


def read(*paths, flags=()):
    add_data_arguments(parser := argparse.ArgumentParser())
    return dataset_from(parser.parse_args([*(f"--data={path}" for path in paths), *flags]))


def test_a_folder_and_a_zip_in_two_formats_are_one_dataset_with_classes_matched_by_name(tmp_path):
    datasets.yolo(tmp_path / "first")
    datasets.voc_beside(tmp_path / "x", {"train/d": [("ant", 1, 2, 3, 4), ("Dog", 5, 6, 7, 8)], "val/e": []})
    put(tmp_path / "x/train/gone.xml", datasets.voc_xml([]))
    dataset = read(tmp_path / "first", shutil.make_archive(tmp_path / "second", "zip", tmp_path / "x"))
    assert (dataset.classes, dataset.name, dataset.format) == (["cat", "dog", "ant"], "first+second", "yolo+voc")
    assert labels_of(dataset) == LABELS | {"train/d": [("ant", 1, 2, 3, 4), ("dog", 5, 6, 7, 8)], "val/e": []}
    assert all((dataset.root / sample.name).is_file() for split in dataset.splits.values() for sample in split)
    assert ("missing-image", f"{tmp_path}/second.zip/train/gone.xml", None) in problems_of(dataset)


def test_the_later_labels_of_a_photo_count(tmp_path):
    datasets.coco(tmp_path / "first")
    datasets.voc_beside(tmp_path / "corrected", {"b": [("cat", 1, 2, 3, 4)]})
    dataset = read(tmp_path / "first", tmp_path / "corrected", flags=["--format=coco", "--format=voc"])
    assert (labels_of(dataset), len(dataset.splits["train"])) == (LABELS | {"train/b": [("cat", 1, 2, 3, 4)]}, 2)


@pytest.mark.parametrize("test", [{}, {"test/t": []}])
def test_a_source_without_val_gives_its_share_to_validation(test, tmp_path):
    datasets.coco(tmp_path / "first")
    datasets.voc_beside(tmp_path / "ants", {str(n): [("ant", 1, 2, 30, 40)] for n in range(10)} | test)
    dataset = split_for_run(load([tmp_path / "first", tmp_path / "ants"]))
    assert [{k for sample in split for k in sample.classes} for split in dataset.splits.values()][:2] == [
        {0, 1, 2},
        {0, 2},
    ]
    assert "first/val2017/c.jpg" not in dataset.held_out


def test_a_mark_on_either_source_stops_the_command(tmp_path):
    datasets.coco(tmp_path / "first")
    datasets.voc_beside(tmp_path / "second", {"d": [("cat", 1, 2, 3, 4)]})
    put(tmp_path / "first/UNREVIEWED", "")
    with pytest.raises(UserError, match="first/UNREVIEWED"):
        read(tmp_path / "first", tmp_path / "second")
