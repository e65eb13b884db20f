"""The built wheel, installed with no extra, serves the default model from an empty folder, and predicts with it."""

import json
import shutil
import subprocess
import sys

from model import bundled
from tests.support.service import Service, boxes_of
from tests.support.waiting import ROOT


def test_the_wheel_serves_and_predicts_from_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source, empty, python = tmp_path / "source", tmp_path / "empty", tmp_path / "venv/bin/python"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "data", "runs", "model-store")
    )
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    installer = ["uv", "pip", "install", "--python", python] if shutil.which("uv") else [python, "-m", "pip", "install"]
    subprocess.run([*installer, "-q", "-c", ROOT / "constraints.txt", wheel], check=True)
    shutil.rmtree(source)
    empty.mkdir()

    with Service(None, python, cwd=empty, default_model=None) as service:
        (result,) = service.serving(1).detect(bundled.PHOTO.read_bytes()).json()["results"]
        assert "person" in boxes_of(result)
        assert [service.http.get(path).status_code for path in ("/", "/static/page.js", "/docs")] == [200] * 3
    assert (empty / "model-store/1/saved_model.pb").is_file()

    def run(*command):
        return subprocess.run(command, capture_output=True, text=True, cwd=empty, check=False)

    assert run(python, "-m", "training.convert", "--help").returncode == 0
    code = "import sys, rcnn_serve; print(rcnn_serve.Predictor()(sys.argv[1]).labels)"
    assert "person" in run(python, "-c", code, bundled.PHOTO).stdout

    for name in ("app", "model", "training"):
        (empty / f"{name}.py").write_text("raise SystemExit('a file in the working folder was imported')")
    command = python.with_name("rcnn-serve")
    predicted = run(command, "predict", bundled.PHOTO)
    assert predicted.returncode == 0, predicted.stderr
    assert boxes_of(json.loads(predicted.stdout)).keys() == boxes_of(result).keys()
    assert "needs the [train] extra" in run(command, "train").stderr
    shutil.rmtree(tmp_path / "venv")
