"""The gate and publishing, against the model that finds coloured patches."""

import shutil
import sys
from types import SimpleNamespace

import pytest

from model.store.live import HeldBackError
from model.store.versions import DEFAULT_STORE, StoredModel
from tests.support.pictures import PNG, RED_BOX
from tests.support.samples import found, sample
from tests.support.spotter import variant
from training import convert
from training.datasets.records import Dataset
from training.engine.run_folder import RunFolder
from training.evaluation.gate import Gate
from training.evaluation.scores import score
from training.evaluation.thresholds import ENOUGH_BOXES
from training.stages.publishing import publish

COLOURS, DEFAULT = ["red", "green", "blue"], {"origin": "bundled", "preset": "default"}
SAMPLES = [sample([RED_BOX], size=(128, 96), name="a.png")] * ENOUGH_BOXES
NOTHING, THE_BOX = found([], []), found([RED_BOX], [0.9])
BLIND, RIGHT = (score(SAMPLES, [results] * len(SAMPLES), ["red"]) for results in (NOTHING, THE_BOX))
# Validation photos, and the data's classes.
TOO_LITTLE = {
    "no photos were held out": ([], ["red"]),
    "this data has 0": ([sample([], size=(128, 96), name="a.png")], ["red"]),
    "this data has 1": (SAMPLES[:1], ["red"]),
    "no box for 2 of the 3 classes": (SAMPLES, COLOURS),
    "neither finds": ([sample([[90, 60, 120, 90]], size=(128, 96), name="a.png")] * len(SAMPLES), ["red"]),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_bytes(PNG)
    (tmp_path / DEFAULT_STORE).mkdir()
    return StoredModel(DEFAULT_STORE)


def gate_of(store, samples=SAMPLES, classes=("red",)):
    return Gate(store, Dataset(DEFAULT_STORE.parent, "voc", list(classes), {"val": samples}, []), samples)


@pytest.fixture
def finish_run(spotter, tmp_path):
    """Publishes the spotter as a run does."""

    def finish(store, classes=COLOURS, scores=RIGHT, is_demo=False, force=False):
        folder = RunFolder(tmp_path / "run")
        folder.finish = lambda _: None
        shutil.copytree(spotter, folder.export, dirs_exist_ok=True)
        output = SimpleNamespace(store=store, force=force, tolerance=0.01)
        context = SimpleNamespace(output=output, is_demo=is_demo, started=0)
        plan, progress = SimpleNamespace(classes=classes, steps=1, parent=None), SimpleNamespace(ended=None)
        return publish(context, plan, gate_of(store), scores, progress, folder)

    return finish


def test_it_compares_with_the_version_that_is_really_served(store, spotter, capsys):
    store.publish(spotter)
    (variant(spotter, store.path(2)) / "model.onnx").write_bytes(b"cut")
    gate = gate_of(store)
    assert "0.000 against 1.000 for the live version 1" in gate.objection(COLOURS, BLIND, 0.01)
    assert gate.objection(COLOURS, RIGHT, 0.01) is None
    assert "Version 2 would not be served" in capsys.readouterr().out
    store.path(1).joinpath("model.onnx").unlink()
    assert "the live version 2 is broken" in gate_of(store).objection(COLOURS, RIGHT, 0.01)


@pytest.mark.parametrize("cause", TOO_LITTLE)
def test_too_little_evidence_replaces_nothing_or_the_default_model_but_not_the_users(store, spotter, cause):
    samples, classes = TOO_LITTLE[cause]
    scores = score(samples, [THE_BOX] * len(samples), classes) if samples else None

    def objection():
        (gate := gate_of(store, samples, classes)).score_ahead()
        return gate.objection(COLOURS, scores, 0.01)

    assert objection() is None
    variant(spotter, store.path(1), provenance=DEFAULT)
    assert objection() is None
    store.publish(spotter)
    assert "too little evidence" in objection()
    assert cause in objection()


def test_classes_need_no_evidence_only_if_the_live_versions_own_layers_find_them(store, spotter):
    digest = store.manifest(store.publish(spotter)).files["saved_model.pb"]
    gate, scores = gate_of(store, classes=["new"]), score(SAMPLES, [THE_BOX] * len(SAMPLES), ["new"])
    assert gate.objection([*COLOURS, "new"], scores, 0.01, kept_from=digest) is None
    assert "too little evidence" in gate.objection([*COLOURS, "new"], scores, 0.01, kept_from="another")


def test_a_model_of_other_classes_replaces_the_default_model_but_needs_force_after_that(store, spotter, finish_run):
    variant(spotter, store.path(1), provenance=DEFAULT)
    assert finish_run(store, classes=["apple"]) == 2
    with pytest.raises(HeldBackError, match=r"(?s)live version 2: red, green, blue.*--name.*--force"):
        finish_run(store, classes=["apple"])
    with pytest.raises(HeldBackError, match=r"(?s)no photos were held out.*val split.*--force"):
        finish_run(store, scores=None)
    assert [finish_run(store), finish_run(store, classes=["apple"], force=True)] == [3, 4]


def test_the_demo_is_published_only_where_it_displaces_nothing(store, spotter, finish_run, tmp_path, capsys):
    assert [finish_run(each, is_demo=True) for each in (store, store.named("shapes"))] == [None, None]
    assert "would displace the default model" in capsys.readouterr().out
    variant(spotter, store.path(1), provenance=DEFAULT)
    assert (finish_run(store, is_demo=True, force=True), (tmp_path / "run/export").is_dir()) == (None, True)
    assert [finish_run(each, is_demo=True) for each in (store.named("shapes"), StoredModel(tmp_path / "new"))] == [1, 1]


@pytest.mark.parametrize(
    ("origin", "flags", "is_held_back"),
    [("trained", [], True), ("trained", ["--force"], False), ("bundled", [], False)],
)
def test_a_checkpoint_replaces_the_users_model_only_by_force(store, spotter, monkeypatch, origin, flags, is_held_back):
    variant(spotter, store.path(1), provenance=DEFAULT | {"origin": origin})
    monkeypatch.setattr(sys, "argv", ["convert", "missing.pth", *flags])
    with pytest.raises(HeldBackError if is_held_back else FileNotFoundError):
        convert.main()
