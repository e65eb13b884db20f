import importlib
import json
import sys

import pytest

from model.errors import UserError
from model.files import sha256
from model.store.manifest import short_digest
from tests.support import datasets
from tests.support.datasets import put, voc_xml
from tests.support.pictures import RED_BOX, encode, picture
from tests.support.spotter import variant
from tests.support.users import forbidden_folder
from training import evaluate
from training.datasets import holdout
from training.datasets.load import load


def label(folder, numbers):
    """Returns the photos' short digests."""
    for number in numbers:
        box = (4 * number, 3 * number, 4 * number + 30, 3 * number + 30)
        put(folder / f"{number}.png", encode(picture(red=box)))
        put(folder / f"{number}.xml", voc_xml([("red", *box)], size=(128, 96)))
    return [short_digest(sha256(folder / f"{number}.png")) for number in numbers]


@pytest.fixture
def run(spotter, tmp_path, monkeypatch, capsys):
    def call(*flags, **provenance):
        folder = tmp_path / f"model-{len(list(tmp_path.glob('model-*')))}"
        model = variant(spotter, folder, provenance={"origin": "trained", "preset": "default", **provenance})
        monkeypatch.setattr(sys, "argv", ["evaluate", f"--model={model}", f"--data={tmp_path}/data", "--json", *flags])
        evaluate.main()
        return json.loads(capsys.readouterr().out)

    monkeypatch.setattr("training.console.console.stderr", False)  # so that it is put back
    return call


def counts(report):
    return report["images"], report["left_out"], report["trained_on"]


def test_data_without_splits_is_scored_whole_but_for_what_the_model_trained_on(run, tmp_path):
    digests = label(tmp_path / "data", range(12))
    report = run(trained_on=digests[:5])
    assert (counts(report), report["classes"]["red"]["boxes"], report["map50"]) == ((7, 5, 0), 7, pytest.approx(1))
    assert counts(run("--split=all", trained_on=digests[:5])) == (12, 0, 5)
    with pytest.raises(UserError, match=r"trained on all 12 photos.*--split all"):
        run(trained_on=digests)


def test_an_older_version_knows_its_own_dataset_again(run, tmp_path):
    label(tmp_path / "data", range(20))
    whole = load(tmp_path / "data")
    then = holdout.moved_to_validation(whole, {s.name for s in whole.samples if holdout.lot(s.digest) < 0.15})
    assert counts(run(data_fingerprint=then.fingerprint())) == (len(then.splits["val"]), len(then.splits["train"]), 0)
    assert counts(run(data_fingerprint="another")) == (20, 0, 0)


def test_a_named_split_is_scored_whole_and_a_threshold_changes_recall_but_not_map(run, tmp_path):
    label(tmp_path / "data/train", range(3))
    digests = label(tmp_path / "data/val", range(3, 7))
    usual, strict = run(trained_on=digests[:1]), run("--threshold=0.95")
    assert counts(usual) == (4, 0, 1)
    assert [report["classes"]["red"]["recall"] for report in (usual, strict)] == [1, 0]
    assert (strict["map"], strict["classes"]["red"]["threshold"]) == (usual["map"], 0.95)


def test_with_train_and_test_the_test_split_is_scored_once_all_of_train_was_used(run, tmp_path):
    digests = label(tmp_path / "data/train", range(10))
    label(tmp_path / "data/test", range(10, 15))
    held_out = len(holdout.with_validation(load(tmp_path / "data")).held_out)
    assert [counts(run(trained_on=seen))[0] for seen in ([], digests)] == [held_out, 5]


def test_the_report_shows_the_worst_images_and_replaces_nothing(run, tmp_path):
    label(tmp_path / "data", range(3))
    put(tmp_path / "data/1.xml", voc_xml([("red", 80, 50, 120, 90)], size=(128, 96)))
    run(f"--out={tmp_path}/new/out")
    page = (tmp_path / "new/out/report.html").read_text()
    for part in ("<h1>Evaluation on data", "finds 2 of the 3", "Confusion matrix", "1.png: 1 missed, 1 false"):
        assert part in page
    assert ("The run" in page, "published" in page) == (False, False)
    with pytest.raises(UserError, match=r"already holds report\.html"):
        run(f"--out={tmp_path}/new/out")


def test_false_alarms_of_a_class_that_is_declared_and_has_no_box_count_and_are_no_problem(spotter, tmp_path):
    put(tmp_path / "data/images/a.png", encode(picture(red=(32, 24, 64, 48), green=(80, 50, 120, 90))))
    put(tmp_path / "data/labels/a.txt", "0 0.375 0.375 0.25 0.25")
    put(tmp_path / "data/classes.txt", "red\ngreen\nyeti\n")
    scores = evaluate.evaluate(tmp_path / "data", spotter, out=tmp_path / "out")
    assert (scores.map50, scores.total.precision, scores.classes["green"].precision) == (pytest.approx(1), 0.5, 0)
    for part in ("50% of what it reports is right", "Problems in the data: 0", "next to no small objects"):
        assert part in scores.report.read_text()


def test_from_python_twice_with_a_table_and_a_display(spotter, tmp_path):
    put(tmp_path / "data/a.png", encode(picture(red=RED_BOX)))
    put(tmp_path / "data/a.xml", voc_xml([("brick", *RED_BOX), ("<b>", 1, 1, 5, 5)], size=(128, 96)))
    both = evaluate.evaluate(str(tmp_path / "data"), spotter, rename={"brick": "red"})
    one = evaluate.evaluate([tmp_path / "data"], spotter, rename={"brick": "red"}, drop="<b>", threshold={"red": 0.95})
    assert (both.map50, one.map50, one.map, one.images) == pytest.approx((0.5, 1, 1, 1))
    assert [scores.to_pandas().loc["red", "recall"] for scores in (both, one)] == [1, 0]
    assert "<td>&lt;b&gt;</td><td>1</td><td>0.000</td>" in both._repr_html_()
    assert {size: each["recall"] for size, each in both.to_json()["sizes"].items()} == {
        "small": 0,
        "medium": None,
        "large": 1,
    }


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({}, r"knows none of the data's classes \(cat, dog\). It knows red.*--rename"),
        ({"data": "missing"}, "missing does not exist"),
        ({"model": "missing"}, "no folder missing"),
        ({"data": "x" * 5000}, "too long|does not exist"),
        ({"threshold": 2}, "from 0 to 1"),
        ({"backend": "torch"}, "backend must be one of"),
        ({"splt": "val"}, "no such keyword"),
    ],
)
def test_from_python_a_mistake_raises(spotter, tmp_path, keywords, cause):
    datasets.voc_beside(tmp_path)
    with pytest.raises(UserError, match=cause):
        evaluate.evaluate(**{"data": tmp_path, "model": spotter} | keywords)


def test_it_says_that_it_cannot_write_before_it_reads(monkeypatch):
    monkeypatch.setattr("model.extras.require", lambda *_: None)  # that user may not look into the environment
    importlib.import_module("training.evaluation.stored_version")
    with forbidden_folder() as folder, pytest.raises(UserError, match=r"Cannot write.*belongs to"):
        evaluate.evaluate("missing", out=folder)


def test_a_larger_size_or_tiles_score_a_small_object(run, tmp_path):
    put(tmp_path / "data/a.png", encode(picture((512, 384), red=(401, 301, 403, 303))))
    put(tmp_path / "data/a.xml", voc_xml([("red", 401, 301, 403, 303)], size=(512, 384)))
    assert [round(run(*flags)["map50"]) for flags in ([], ["--image-size=512"], ["--tile"])] == [0, 1, 1]
