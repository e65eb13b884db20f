"""The release's commands and Python API still take what they took, and give what they gave."""

import json
import re

import pytest

from app.settings import Settings
from checks.compat.conftest import commands, python
from tests.support.waiting import ROOT

COMMANDS = [f"rcnn_serve {name}" for name in ("predict", "export", "store", "store prune", "store canary")]
COMMANDS += ["app", "training.run", "training.check", "training.evaluate", "training.convert", "model.bundled"]
COMMANDS += ["rcnn_serve", *(f"model.store {name}" for name in ("compare", "optimize", "add", "list", "pin", "shadow"))]

FORMATS = ["json", "csv", "coco", "yolo", "voc", "label-studio"]

_API = """
import json, sys
import rcnn_serve
predictor = rcnn_serve.Predictor(sys.argv[1], backend="onnx", precision="float32", device="cpu")
(result,) = predictor([sys.argv[2]], 0.05, labels=predictor.classes[:2], max_detections=3)
try:
    predictor(b"text")
except rcnn_serve.UserError:
    fields = [result.name, result.width, result.height, result.labels, result.boxes.tolist(), result.scores.tolist()]
    print(json.dumps([isinstance(result, rcnn_serve.Prediction), result.to_dict(), result.draw().size, *fields]))
"""


def accepted(tree, command):
    """Each flag, and each (flag, choice), that the help lists. Subcommands are choices without a flag."""
    text = python(tree, "-m", *command.split(), "--help")
    entries = [line.strip().split("  ")[0] for line in text.splitlines() if re.match(r"  [-{]", line)]
    flags = {flag for entry in entries for flag in re.findall(r"--[\w-]+", entry)}
    choices = [pair for entry in entries for pair in re.findall(r"(?:(--[\w-]+) )?\{(.*?)\}", entry)]
    return flags | {(flag, choice) for flag, listed in choices for choice in listed.split(",")}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_and_choice_is_still_there(command, release):
    then = accepted(release, command)
    assert "--help" in then
    assert then - accepted(ROOT, command) == set()


def test_every_variable_still_sets_its_setting(release, monkeypatch):
    code = "from app.settings import Settings; print(Settings().model_dump_json())"
    defaults = json.loads(python(release, "-c", code))
    others = {"store": "x", "host": "localhost", "device": "cpu", "log_level": "debug", "log_format": "json"}
    others |= {"default_model": False, "default_model_dir": "y", "api_key": "k", "admin_token": "t", "max_batch": 3}
    others |= {"backend": "onnx", "precision": "int8", "label_studio_url": "http://127.0.0.1:9/"}
    others |= {"allow_no_key": True, "published_on": "127.0.0.1", "image_size": 320}
    values = {name: others[name] if name in others else (d or "z") * 2 for name, d in defaults.items()}
    for name, value in values.items():
        monkeypatch.setenv(f"DETECTOR_{name.upper()}", str(value))
    then, now = json.loads(python(release, "-c", code)), Settings().model_dump(mode="json")
    assert [name for name in then if then[name] == defaults[name]] == []
    assert {name: now.get(name) for name in then} == then


def test_the_python_api_gives_the_same(release, stored):
    photo = next(stored.data.glob("train/*.png"))
    then, now = (json.loads(python(tree, "-c", _API, stored.store, photo)) for tree in (release, ROOT))
    assert then[1]["detections"]
    assert now == then


def test_predict_prints_the_same_and_writes_every_file(release, stored, tmp_path):
    def predict(tree, folder):
        folder.mkdir()
        flags = ["--model", stored.store, "--precision=float32", "--threshold=0.05", "--draw", "--crops"]
        lines = [["predict", photo, *flags, "--format", kind, "--out", kind] for kind in FORMATS]
        return commands(tree, lines, folder), {path.relative_to(folder) for path in folder.rglob("*")}

    photo = next(stored.data.glob("train/*.png"))
    (printed, files), now = predict(release, tmp_path / "then"), predict(ROOT, tmp_path / "now")
    assert (now[0], files - now[1]) == (printed, set())
    assert len(files) >= 3 * len(FORMATS)


def test_check_and_evaluate_keep_their_fields(release, stored, tmp_path):
    lines = [[*words, "--data", stored.data, "--json"] for words in (["check"], ["evaluate", "--model", stored.store])]
    for then, now in zip(*(map(json.loads, commands(tree, lines, tmp_path)) for tree in (release, ROOT)), strict=True):
        assert then
        assert then.keys() - now.keys() == set()
