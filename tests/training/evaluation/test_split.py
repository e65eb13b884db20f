import pytest

from model.config import DetectorConfig
from model.store.manifest import Description, Provenance, short_digest
from tests.support import datasets
from training.datasets.load import load
from training.datasets.records import count_boxes
from training.evaluation.split import split_for_run
from training.evaluation.thresholds import ENOUGH_BOXES


def label(folder, count, boxes=3):
    cats = [("cat", 20 * n, 10, 20 * n + 15, 60) for n in range(boxes)]
    datasets.voc_beside(folder, {f"{folder.name}-{n}": cats for n in range(count)})
    return folder


def trained(dataset, origin="trained"):
    digests = [short_digest(sample.digest) for sample in dataset.splits["train"]]
    provenance = Provenance(origin=origin, preset="default", trained_on=digests, data_fingerprint=dataset.fingerprint())
    return Description(classes=dataset.classes, config=DetectorConfig(), threshold=0.5, provenance=provenance)


def sizes(dataset):
    return [len(split) for split in dataset.splits.values()]


def test_a_few_photos_all_train_unless_the_user_split_them(tmp_path):
    few = split_for_run(load(label(tmp_path / "train", 49)))
    assert (sizes(few), sizes(split_for_run(few, trained(load(label(tmp_path / "x", 1)), "bundled")))) == ([49], [49])
    assert 5 <= sizes(split_for_run(load(label(tmp_path / "more", 50))))[1] <= 15
    assert sizes(split_for_run(load([tmp_path / "train", label(tmp_path / "y/val", 2).parent])))[1] > 2
    label(tmp_path / "z/train", 7), label(tmp_path / "z/val", 5)
    assert sizes(split_for_run(load(tmp_path / "z"))) == [7, 5]


@pytest.mark.parametrize("new", [20, 24, 60])
def test_the_gate_gets_enough_boxes_on_photos_that_trained_neither_model(tmp_path, new):
    live = trained(split_for_run(load(label(tmp_path / "first", 25))))
    dataset = load([tmp_path / "first", label(tmp_path / "corrected", new)])
    split = split_for_run(dataset, live)
    assert all(name.startswith("corrected/") for name in split.held_out)
    assert count_boxes(split.splits["val"]).total() >= ENOUGH_BOXES
    assert len(split.held_out) <= max(10, new // 3)
    assert split_for_run(dataset, trained(split)).held_out == split.held_out  # so the run can be taken further


def test_new_photos_that_are_too_few_for_the_gate_all_train(tmp_path):
    live = trained(split_for_run(load(label(tmp_path / "first", 25))))
    assert sizes(split_for_run(load([tmp_path / "first", label(tmp_path / "corrected", 10)]), live)) == [35]


def test_no_photo_that_trained_the_parent_is_held_out(tmp_path):
    parent = trained(load(label(tmp_path / "first", 40)))
    held = split_for_run(load([tmp_path / "first", label(tmp_path / "more", 30)]), None, parent).held_out
    assert {name.split("/")[0] for name in held} == {"more"}


def test_a_rare_class_is_counted_in_the_split_that_trains(tmp_path):
    (problem,) = split_for_run(load(label(tmp_path / "data", 9, boxes=1))).problems
    assert "cat is rare: 9 training boxes" in problem.message
