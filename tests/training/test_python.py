"""`rcnn_serve.train`, in a process that goes on afterwards, as a notebook's does."""

import json
import subprocess
import sys

import pytest

import rcnn_serve
from tests.support.waiting import ROOT

_NOTEBOOK = """
import json, os, signal, sys, threading
from pathlib import Path
from model import presets
from rcnn_serve import Predictor, train
from tests.support import tiny
from tests.support.waiting import wait_for

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
presets.PRESETS["default"] = presets.Preset(tiny.CONFIG, None)
data, trunk, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
options = {"trunk_weights": trunk, "store": folder / "store", "run_dir": folder / "run", "cache_dir": folder / "cache"}

def interrupt():
    wait_for((folder / "run/checkpoint.safetensors").exists)
    os.kill(os.getpid(), signal.SIGINT)

threading.Thread(target=interrupt).start()
try:
    train(data, steps=100, learning_rate=0.01, **options)
except KeyboardInterrupt as stop:
    print(stop)
first = train(data, steps=100, learning_rate=0.01, **options)
shown = first._repr_html_()
second = train(data, steps=1, **options)
print(json.dumps({
    "versions": [first.version, second.version],
    "map50": first.scores.map50,
    "classes": [Predictor(run.path).classes for run in (first, second)],
    "shown": shown,
    "handler": signal.getsignal(signal.SIGINT) is signal.default_int_handler,
}))
"""


@pytest.mark.slow
def test_it_is_interrupted_resumed_and_called_again_in_one_process(data, trunk, tmp_path):
    output = subprocess.check_output([sys.executable, "-c", _NOTEBOOK, data, trunk, tmp_path], cwd=ROOT, text=True)
    result = json.loads(output.splitlines()[-1])
    assert output.index("Stopped at step") < output.index("Resuming from step") < output.index("is not published")
    assert (result["versions"], result["handler"]) == ([1, None], True)
    assert result["map50"] > 0.8
    assert result["classes"] == [["<b>$blue$", "red"]] * 2
    assert "Published as version 1" in result["shown"]
    assert result["shown"].count("<") == 2  # the report is the frame's text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time_limits": 5}, "no option 'time_limits'"),
        ({"epochs": 0}, "epochs: Input should be greater than or equal to 1, not 0"),
        ({"preset": "best"}, "preset: Input should be 'default', "),
        ({"learning_rate": float("nan")}, "learning_rate: Input should be a finite number"),
        ({}, "absent"),
    ],
)
def test_a_mistake_is_a_user_error(options, message, tmp_path):
    with pytest.raises(rcnn_serve.UserError, match=message):
        rcnn_serve.train(tmp_path / "absent", store=tmp_path / "store", run_dir=tmp_path / "run", **options)
