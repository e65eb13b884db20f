import argparse

import pytest

from model.errors import UserError
from tests.support import datasets
from tests.support.datasets import LABELS, labels_of
from training.datasets.arguments import add_data_arguments, data_keywords
from training.datasets.load import load
from training.datasets.records import Kind
from training.datasets.renaming import rare_classes


def read(root, flags):
    add_data_arguments(parser := argparse.ArgumentParser())
    return load(root, **data_keywords(parser.parse_args([f"--data={root}", *flags.split()])))


@pytest.mark.parametrize(
    ("flags", "cat", "dog"),
    [
        ("--rename cat=kitten", "kitten", "dog"),
        ("--rename CAT=Dog", "dog", "dog"),
        ("--rename cat=pet --rename dog=Pet", "pet", "pet"),
        ("--rename cat=dog --rename dog=cat", "dog", "cat"),
        ("--drop cat", None, "dog"),
        ("--drop dog --rename cat=dog", "dog", None),
    ],
)
def test_classes_are_renamed_merged_swapped_and_dropped_and_every_photo_stays(tmp_path, flags, cat, dog):
    datasets.voc_beside(tmp_path)
    names, dataset = {"cat": cat, "dog": dog}, read(tmp_path, flags)
    assert dataset.classes == list(dict.fromkeys(filter(None, [cat, dog])))
    assert labels_of(dataset) == {
        photo: [(names[name], *box) for name, *box in boxes if names[name]] for photo, boxes in LABELS.items()
    }


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--drop cta", "no class cta. It has: cat, dog"),
        ("--drop cat --drop dog", "no class. Keep at least one"),
        ("--drop cat --rename cat=x", "two things about the class cat"),
        ("--rename cat=x --rename cat=y", "two names"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, flags, cause):
    datasets.voc_beside(tmp_path)
    with pytest.raises(UserError, match=cause):
        read(tmp_path, flags)


def test_an_ignored_region_outlasts_the_class_that_it_was_counted_with(tmp_path):
    datasets.voc_beside(tmp_path, {"a": [*LABELS["train/a"], ("cat", 1, 1, 5, 5), ("DontCare", 2, 2, 9, 9)]})
    assert load(tmp_path, drop="cat").samples[0].kinds.tolist() == [Kind.OBJECT, Kind.CROWD]


def test_the_file_with_a_mistyped_class_is_named_with_the_remedy(tmp_path):
    datasets.voc_beside(tmp_path, {str(n): LABELS["train/b"] for n in range(12)} | {"slip": [("\\", 1, 1, 9, 9)]})
    (problem,) = rare_classes(dataset := load(tmp_path))
    assert "1 training box. It is only in slip.xml." in problem.message
    assert "--rename '\\'=CLASS or --drop '\\'" in problem.message
    assert dataset.stray_classes == ["\\"]
