"""The gate, against the model that finds coloured patches."""

import pytest

from model.store.versions import Store
from tests.support.pictures import PNG, RED_BOX
from tests.support.samples import found, sample
from tests.support.spotter import variant
from training.datasets.records import Dataset
from training.evaluation.gate import Gate, mention_dropped_classes
from training.evaluation.int8_trial import judge
from training.evaluation.scores import score

SAMPLES = [sample([RED_BOX], size=(128, 96), name="a.png")]
BLIND, RIGHT = (score(SAMPLES, [results], ["red"]) for results in (found([], []), found([RED_BOX], [0.9])))


@pytest.fixture
def gate(tmp_path, spotter):
    """The newest version has whole files, but fails its self-test."""
    store = Store(tmp_path / "store")
    store.publish(spotter)
    variant(spotter, store.path(2), self_test=[{"box": [0, 0, 5, 5], "score": 0.1, "class_index": 1}])
    (tmp_path / "a.png").write_bytes(PNG)
    return Gate(store, Dataset(tmp_path, "voc", ["red"], {"val": SAMPLES}, []), SAMPLES)


def test_it_compares_with_the_version_that_is_really_served(gate, capsys):
    assert "0.000 against 1.000 for the live version 1" in gate.objection(["red"], BLIND, 0.01)
    assert gate.objection(["red"], RIGHT, 0.01) is None
    assert "Version 2 would not be served" in capsys.readouterr().out


def test_dropped_classes_are_named(gate, capsys):
    mention_dropped_classes(gate.live(), ["red"])
    assert "does not know 2 classes of the live version 1: green, blue" in capsys.readouterr().out


def test_int8_is_kept_only_if_neither_score_falls():
    loose = score(SAMPLES, [found([[*RED_BOX[:3], RED_BOX[3] + 5]], [0.9])], ["red"])
    assert loose.map50 == RIGHT.map50
    assert [judge(RIGHT, other)[0] for other in (RIGHT, loose, BLIND)] == [True, False, False]
    assert judge(loose, RIGHT)[0]
