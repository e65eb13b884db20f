"""The gate and publishing, against the model that finds coloured patches."""

import sys
import uuid
from dataclasses import replace

import pytest

from model.store import commands
from model.store.live import HeldBackError
from model.store.manifest import verify
from model.store.versions import DEFAULT_STORE, StoredModel
from tests.support.pictures import PNG, RED_BOX
from tests.support.samples import found, sample
from tests.support.spotter import variant
from training import convert
from training.datasets.records import Dataset
from training.evaluation.gate import Gate
from training.evaluation.thresholds import ENOUGH_BOXES

COLOURS, DEFAULT = ["red", "green", "blue"], {"origin": "bundled", "preset": "default"}
SAMPLES = [sample([RED_BOX], size=(128, 96), name="a.png")] * ENOUGH_BOXES
NOTHING, THE_BOX = found([], []), found([RED_BOX], [0.9])
# Validation photos, and the data's classes.
TOO_LITTLE = {
    "too few new photos": ([], ["red"]),
    "the validation photos have 0": ([sample([], size=(128, 96), name="a.png")], ["red"]),
    "the validation photos have 1": (SAMPLES[:1], ["red"]),
    "no box for 2 of the 3 classes": (SAMPLES, COLOURS),
    "neither finds": ([sample([[90, 60, 120, 90]], size=(128, 96), name="a.png")] * len(SAMPLES), ["red"]),
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_bytes(PNG)
    (tmp_path / DEFAULT_STORE).mkdir()
    return StoredModel(DEFAULT_STORE)


def gate_of(store, samples=SAMPLES, classes=("red",), renamed=(), **options):
    dataset = Dataset(DEFAULT_STORE.parent, "voc", list(classes), {"val": samples}, [], renamed=dict(renamed))
    return Gate(store, dataset, samples, **options)


@pytest.fixture
def export(spotter, tmp_path):
    """A run's export, with other manifest fields."""
    return lambda **changes: variant(spotter, tmp_path / uuid.uuid4().hex, **changes)


def publish(gate, folder, results=THE_BOX):
    return gate.publish(folder, [results] * len(gate.samples))


def test_it_compares_with_the_version_that_is_really_served(store, spotter, export, capsys):
    store.publish(spotter)
    (variant(spotter, store.path(2)) / "model.onnx").write_bytes(b"cut")
    with pytest.raises(HeldBackError, match=r"0\.000 against 1\.000 for the live version 1"):
        publish(gate_of(store), export(), NOTHING)
    assert "Version 2 would not be served" in capsys.readouterr().out
    store.path(1).joinpath("model.onnx").unlink()
    with pytest.raises(HeldBackError, match="the live version 2 is broken"):
        publish(gate_of(store), export())


@pytest.mark.parametrize("cause", TOO_LITTLE)
def test_too_little_evidence_replaces_the_default_model_but_not_the_users(store, spotter, export, cause, capsys):
    variant(spotter, store.path(1), provenance=DEFAULT)
    gate_of(store, *TOO_LITTLE[cause]).announce(COLOURS)
    assert capsys.readouterr().out == ""
    assert publish(gate_of(store, *TOO_LITTLE[cause]), export()) == 2
    (gate := gate_of(store, *TOO_LITTLE[cause])).announce(COLOURS)
    assert (cause in capsys.readouterr().out) == (cause != "neither finds")
    gate.score_ahead()
    with pytest.raises(HeldBackError, match=f"too little evidence.*{cause}"):
        publish(gate, export())


def test_the_photos_that_trained_either_model_do_not_count(store, export):
    """The new model finds nothing on the photos of the other two names, and the live one all."""
    samples = [replace(sample, name=f"{name}.png", digest=name) for name in "abc" for sample in SAMPLES]
    for name in "bc":
        (store.root.parent / f"{name}.png").write_bytes(PNG)
    live, new = (export(provenance=DEFAULT | {"origin": "trained", "trained_on": [name]}) for name in "bc")
    store.publish(live)
    with pytest.raises(HeldBackError, match="the validation photos have 0"):
        publish(gate_of(store, samples[len(SAMPLES) :]), new)
    assert gate_of(store, samples).publish(new, [THE_BOX if s.digest == "a" else NOTHING for s in samples]) == 2


def test_a_model_that_was_held_back_is_added_only_by_force_or_where_it_displaces_nothing(
    store, spotter, export, monkeypatch
):
    monkeypatch.setattr(commands, "check_fully", verify)
    store.publish(spotter)
    with pytest.raises(HeldBackError):
        publish(gate_of(store), folder := export(), NOTHING)
    with pytest.raises(HeldBackError, match="training held it back, because it is worse"):
        commands.add(store, folder, force=False)
    commands.add(store.named("other"), folder, force=False)
    commands.add(store, folder, force=True)
    assert sorted(store.files(2)) == sorted(store.files(1))


def test_a_version_that_is_published_while_it_compares_is_compared_with_too(store, spotter, export, monkeypatch):
    variant(spotter, store.path(1), provenance=DEFAULT)
    meanwhile = [export(classes=["apple", "pear", "plum"])]
    monkeypatch.setattr("training.evaluation.gate.say", lambda _: meanwhile and store.publish(meanwhile.pop()))
    with pytest.raises(HeldBackError, match="lacks classes of the live version 2: apple"):
        publish(gate_of(store), export())


def test_classes_need_no_evidence_only_if_the_live_versions_own_layers_find_them(store, spotter, export):
    digest = store.manifest(store.publish(spotter)).files["saved_model.pb"]
    with pytest.raises(HeldBackError, match="too little evidence"):
        publish(gate_of(store, classes=["new"], kept_from="another"), export(classes=[*COLOURS, "new"]))
    assert publish(gate_of(store, [], ["new"], kept_from=digest), export(classes=[*COLOURS, "new"])) == 2


def test_a_model_of_other_classes_replaces_the_default_model_but_needs_force_after_that(store, spotter, export, capsys):
    variant(spotter, store.path(1), provenance=DEFAULT)
    assert publish(gate_of(store, classes=["apple"]), export(classes=["apple"])) == 2
    gate_of(store).announce(COLOURS)
    assert "only with --force: it lacks classes of the live version 2: apple" in capsys.readouterr().out
    with pytest.raises(HeldBackError, match=r"(?s)live version 2: apple.*--name.*--force"):
        publish(gate_of(store), export())
    assert publish(gate_of(store, force=True), export()) == 3


def test_a_renamed_class_is_compared_under_its_new_name_and_a_dropped_one_is_not_missed(store, spotter, export, capsys):
    store.publish(spotter)
    gate = gate_of(store, classes=["brick"], renamed={"red": "brick", "green": None, "blue": None})
    gate.announce(["brick"])
    assert "can no longer ask for: red, green, blue" in capsys.readouterr().out
    with pytest.raises(HeldBackError, match=r"0\.000 against 1\.000"):
        publish(gate, export(classes=["brick"]), NOTHING)
    assert publish(gate, export(classes=["brick"])) == 2


def test_the_demo_is_published_only_where_it_displaces_nothing(store, spotter, export, tmp_path, capsys):
    demo = export(provenance=DEFAULT | {"origin": "demo"})
    assert [publish(gate_of(each), demo) for each in (store, store.named("shapes"))] == [None, None]
    assert "would displace the default model" in capsys.readouterr().out
    variant(spotter, store.path(1), provenance=DEFAULT)
    assert publish(gate_of(store, force=True), demo) is None
    assert [publish(gate_of(each), demo) for each in (store.named("shapes"), StoredModel(tmp_path / "new"))] == [1, 1]


@pytest.mark.parametrize(
    ("origin", "flags", "is_held_back"),
    [("trained", [], True), ("trained", ["--force"], False), ("bundled", [], False)],
)
def test_a_checkpoint_replaces_the_users_model_only_by_force(store, spotter, monkeypatch, origin, flags, is_held_back):
    variant(spotter, store.path(1), provenance=DEFAULT | {"origin": origin})
    monkeypatch.setattr(sys, "argv", ["convert", "missing.pth", *flags])
    with pytest.raises(HeldBackError if is_held_back else FileNotFoundError):
        convert.main()
