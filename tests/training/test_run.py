"""`python -m training.run` from end to end."""

import json
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from model import bundled
from model.files import sha256
from model.imaging.detections import Detections
from model.inference.onnx import OnnxBackend
from model.store import rollout, weights
from model.store.manifest import verify
from model.store.versions import StoredModel
from rcnn_serve import Predictor
from tests.support import runs
from tests.support.datasets import put, voc_xml
from tests.support.pictures import encode
from tests.support.runs import Run
from tests.support.samples import grid, sample
from tests.support.waiting import ROOT
from training.evaluation.scores import score
from training.evaluation.thresholds import PLAIN_THRESHOLD
from training.reporting import metrics_file


def board_of(run):
    events = EventAccumulator(str(run.dir / "tensorboard"), tensor_size_guidance={"scalars": 0}).Reload()
    return {tag: [event.step for event in events.Tensors(tag)] for tag in events.Tags()["tensors"]}


def test_a_run_learns_and_publishes_its_best_weights(trained):
    manifest = verify(trained.store / "1")
    assert manifest.metrics["map50"] > 0.8
    assert "Published version 1: model-store/1" in trained.output
    assert re.search(r"<b>\$blue\$ +4 +\d\.\d{3}", trained.output)
    scored = [row for row in metrics_file.read(trained.dir / "metrics.csv") if "map" in row]
    assert manifest.provenance.step == max(scored, key=lambda row: row["map50"] + row["map"])["step"]
    published = weights.read(trained.store / "1", manifest)["neck.blend.kernel"]
    np.testing.assert_array_equal(published, trained.checkpoint()["best/neck.blend.kernel"])


def test_curves_are_as_fine_as_asked_for(trained):
    logged, scored = [*range(7, 100, 7), 100], [20, 40, 60, 80, 100]
    rows, board = metrics_file.read(trained.dir / "metrics.csv"), board_of(trained)
    assert [[row["step"] for row in rows if name in row] for name in ("loss", "map50")] == [logged, scored]
    rates = ["learning_rate", "gradient_norm", "images_per_second", "input_wait"]
    for tag in [f"loss/{name}" for name in ("rpn_objectness", "rpn_box", "head_class", "head_box")] + [
        f"train/{name}" for name in rates
    ]:
        assert board[tag] == logged
    assert board["val_ap50/red"] == board["predictions/0"] == scored


def test_the_report_is_self_contained_and_names_stay_text(trained):
    report = (trained.dir / "report.html").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+):', report)) == {"data"}
    assert "&lt;b&gt;$blue$" in report
    assert "<b>$blue$" not in report
    assert f"too few to choose a threshold by, so it is the default, {verify(trained.store / '1').threshold}" in report
    assert "over 1 images" in report
    assert re.search(r"The model finds \d of the 8 labelled objects", report)
    assert re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC\. Published as version 1\.", report)
    assert "ended at step 100 of 100: all steps are done" in report
    assert f"those of step {verify(trained.store / '1').provenance.step}," in report


def test_evaluate_gives_the_runs_own_score(trained, data):
    command = [sys.executable, "-m", "training.evaluate", "--model", trained.store, "--data", data, "--json"]
    scores = json.loads(subprocess.run(command, stdout=subprocess.PIPE, cwd=ROOT, check=True).stdout)
    assert scores["map50"] == pytest.approx(verify(trained.store / "1").metrics["map50"], abs=0.01)
    assert scores["classes"]["red"]["threshold"] == verify(trained.store / "1").threshold
    assert scores["classes"]["red"]["recall"] >= 0.75


def test_the_version_has_onnx_and_records_the_agreement_that_decided_on_int8(trained):
    manifest = verify(trained.store / "1")
    assert manifest.int8.agreement > 0.8
    assert {name for name in manifest.files if "onnx" in name} == {"model.onnx", "model-int8.onnx"}
    assert manifest.int8.verdict in trained.output


def test_the_version_records_what_it_found_in_validation(trained):
    profile = verify(trained.store / "1").profile
    assert (profile.images, profile.empty_share, profile.score_shares[-1]) == (5, 0.2, 1)
    assert profile.detections_per_image == pytest.approx({"red": 0.8, "<b>$blue$": 0.8}, abs=0.21)


def test_the_version_holds_none_of_the_users_photos_but_knows_which_trained_it(trained, data):
    kept = Image.open(trained.store / "1/self-test.png")
    assert np.abs(np.float32(kept) - np.float32(Image.open(bundled.PHOTO).resize(kept.size))).mean() < 5
    provenance = verify(trained.store / "1").provenance
    known = {path.parent.name for path in data.rglob("*.png") if provenance.has_trained_on(sha256(path))}
    assert (known, len(provenance.trained_on)) == ({"train"}, 13)


@pytest.mark.slow
def test_optimize_copies_a_version_with_its_scores_and_without_the_users_photo(trained, data, tmp_path):
    older, source = shutil.copytree(trained.store / "1", tmp_path / "older"), verify(trained.store / "1")
    photo = shutil.copy(data / "val/picture13.png", older / "self-test.png")
    with_photo = source.model_copy(update={"files": source.files | {photo.name: sha256(photo)}})
    (older / "manifest.json").write_text(with_photo.model_dump_json())
    command = [sys.executable, "-m", "training.optimize", older, tmp_path / "copy", "--data", data]
    subprocess.run(command, cwd=ROOT, check=True)
    copy = verify(tmp_path / "copy")
    assert copy.files["self-test.png"] == source.files["self-test.png"]
    assert (copy.classes, copy.threshold, copy.provenance) == (source.classes, source.threshold, source.provenance)
    assert copy.int8.agreement == pytest.approx(source.int8.agreement, abs=0.03)


@pytest.mark.slow
def test_a_class_is_added_and_the_others_are_detected_exactly_as_before(trained, data, tmp_path):
    runs.patches(tmp_path / "data", names=("new", None), paints=("green", "blue"))
    flags = ["--keep-classes", "--steps", 60, "--checkpoint-every", 20, "--learning-rate", 0.005]
    run = Run(tmp_path, "--init", trained.store / "1", *flags)
    shutil.copytree(trained.store, run.store)
    assert "2 classes of the live version 1 are kept" in run().output
    old, new = (verify(run.store / number) for number in "12")
    assert (new.classes, list(new.metrics["classes"])) == ([*old.classes, "new"], ["new"])
    assert new.thresholds()[:2] == old.thresholds()
    assert new.metrics["map50"] > 0.8
    assert (new.provenance.step, "(best)" in run.output) == (60, False)  # four boxes are too few to choose by
    pixels = np.asarray(Image.open(data / "val/picture13.png"))[None]
    before, after = (OnnxBackend(run.store / number, "float32")(pixels, [(96, 128)])[0] for number in "12")
    before, after = before.select(before.scores > 0.2), after.select((after.scores > 0.2) & (after.classes < 2))
    assert set(before.classes) == {0, 1}
    for ours, theirs in zip(after[:3], before[:3], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.slow
def test_after_sigterm_ctrl_c_and_kill_9_in_mid_checkpoint_it_reaches_the_unbroken_weights(trained, flags, tmp_path):
    run = Run(tmp_path, *flags, "--steps", 100, "--checkpoint-every", 20)
    for number in (signal.SIGTERM, signal.SIGINT):
        process = run.start()
        next(line for line in process.stdout if line.startswith("Step "))
        process.send_signal(number)
        assert "The same command resumes" in runs.finish(process, 128 + number)
    run(status=-signal.SIGKILL, DIE_INSIDE_CHECKPOINT=2)
    assert "Resuming from step" in run().output

    ours, theirs = run.checkpoint(), trained.checkpoint()
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        np.testing.assert_array_equal(ours[name], value, name)
    losses = [[row.get("loss") for row in metrics_file.read(r.dir / "metrics.csv")] for r in (run, trained)]
    assert losses[0] == losses[1]
    assert board_of(run)["loss/total"] == board_of(trained)["loss/total"]


@pytest.mark.slow
def test_a_worse_tiled_model_needs_force_and_a_pin_is_mentioned(trained, flags, tmp_path):
    run = Run(tmp_path, *flags, "--steps", 1, "--no-cache", "--tile-scale", 1.5)
    store = StoredModel(shutil.copytree(trained.store, run.store))
    assert "rcnn-serve store add run/export --force" in run(status=3).output
    assert (store.versions(), verify(run.dir / "export").config.input.tiling.scale) == ([1], 1.5)
    assert "more than its 1 --steps" in run.output
    assert "model.onnx" in verify(run.dir / "export").files
    rollout.pin(store, 1)
    assert "will not go live" in run("--force").output
    assert store.versions() == [1, 2]


@pytest.mark.slow
def test_a_loss_that_is_not_finite_names_the_images_and_publishes_nothing(flags, tmp_path):
    run = Run(tmp_path, *flags, "--steps", 9, "--learning-rate", 1e30)(status=1)
    assert re.search(r"not finite at step \d, on train/picture\d+\.png", run.output)
    assert not run.store.exists()


@pytest.mark.slow
def test_init_with_an_unfrozen_trunk_a_time_limit_and_every_summary(trained, tmp_path):
    data = runs.patches(tmp_path / "data", names=("red", "new"))
    flags = ["--unfreeze", "--time-limit", 0, "--summaries", "weights", "filters", "activations"]
    run = Run(tmp_path, "--init", trained.store / "1", *flags)()
    assert "the time limit is reached" in run.output
    manifest = verify(run.store / "1")
    assert (manifest.classes, manifest.provenance.data) == (["new", "red"], data.name)
    assert manifest.metrics["classes"]["red"]["ap50"] > 0.7
    before, after = (weights.read(r.store / "1", verify(r.store / "1")) for r in (trained, run))
    changed = {
        name.split(".")[1] for name in before if "trunk" in name and not np.allclose(before[name], after[name], 1e-6, 0)
    }
    assert changed == {"layer3", "layer4"}
    assert {"weights", "filters", "activations"} < {tag.split("/")[0] for tag in board_of(run)}

    run("--force")
    assert "Resuming from step 1." in run.output
    assert "The time allowed 2 of the" in run.output


@pytest.mark.slow
def test_the_demo_never_displaces_the_users_version_and_features_that_do_not_fit_are_computed(trained, trunk, tmp_path):
    run = Run(tmp_path, "--trunk-weights", trunk, "--steps", 1, "--image-size", 64, "--cache-dir", trunk / "no-room")
    shutil.copytree(trained.store, run.store)
    run()
    for message in ("demo on generated shapes", "computed on the fly", "would displace version 1"):
        assert message in run.output
    assert StoredModel(run.store).versions() == [1]


@pytest.mark.slow
def test_an_image_with_300_objects_trains_and_is_detected_whole(trunk, tmp_path):
    boxes = grid(300, 16, 25, 20) + 4
    image = Image.new("RGB", (512, 384), "white")
    for box in boxes.tolist():
        ImageDraw.Draw(image).ellipse(box, "red")
    put(tmp_path / "data/a.png", encode(image))
    put(tmp_path / "data/a.xml", voc_xml([("dot", *box) for box in boxes], size=image.size))
    schedule = ["--steps", 80, "--checkpoint-every", 80, "--batch-size", 1, "--learning-rate", 0.01, "--no-flip"]
    run = Run(tmp_path, "--trunk-weights", trunk, "--image-size", 512, *schedule)()
    (found,) = Predictor(run.store)([image], threshold=0)
    assert (
        score([sample(boxes)], [Detections(found.boxes, found.scores, np.zeros(len(found.scores), int))], ["dot"]).map50
        > 0.9
    )
    # Its one photo has trained it, so the run itself claims no score.
    assert (verify(run.store / "1").metrics, verify(run.store / "1").threshold) == ({}, PLAIN_THRESHOLD)
    assert "This model has no scores" in run.output
    assert "mAP" not in (run.dir / "report.html").read_text().partition("data:")[0]
