"""The examples of docs/masks.md."""

import re

import pytest

from model.store.versions import open_model
from tests.support.command import rcnn_serve
from tests.support.outliner import red_pixels, triangle
from tests.support.waiting import ROOT

PAGE = (ROOT / "docs/masks.md").read_text()
PREDICTOR, EXPORTED = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
AREA = pytest.approx(red_pixels(triangle()).sum(), rel=0.03)


@pytest.fixture(autouse=True)
def folder(outliner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    open_model("model-store").publish(outliner)
    triangle().save("street.jpg", "PNG")


def test_the_predictor_example_runs(capsys):
    exec(PREDICTOR.replace('"person"', '"red"'), names := {})
    assert (int(capsys.readouterr().out.split()[1]), names["people"].sum()) == (AREA, AREA)


def test_an_exported_file_gives_the_mask_with_the_lines_that_are_shown(spotter, tmp_path, capsys):
    refusal = rcnn_serve("export", "--masks", "--model", spotter, "--out", "model.onnx", cwd=tmp_path)
    assert "gives no masks" in refusal.stderr
    assert rcnn_serve("export", "--masks", "--out", "model.onnx", cwd=tmp_path).returncode == 0
    exec(EXPORTED, {})
    label, area = capsys.readouterr().out.split()
    assert (label, int(area)) == ("red", AREA)
