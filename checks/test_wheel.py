"""The built wheel, installed with no extra, serves the default model from an empty folder."""

import shutil
import subprocess
import sys

from model import bundled
from tests.support.service import Service, boxes_of
from tests.support.waiting import ROOT


def test_the_wheel_serves_from_an_empty_folder(tmp_path):
    source, empty, python = tmp_path / "source", tmp_path / "empty", tmp_path / "venv/bin/python"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "data", "runs", "model-store")
    )
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([python, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt", wheel], check=True)
    shutil.rmtree(source)
    empty.mkdir()

    with Service(None, python, cwd=empty, default_model=None) as service:
        (result,) = service.serving(1).detect(bundled.PHOTO.read_bytes()).json()["results"]
        assert "person" in boxes_of(result)
        assert [service.http.get(path).status_code for path in ("/", "/static/page.js", "/docs")] == [200] * 3
    assert (empty / "model-store/1/saved_model.pb").is_file()

    training = subprocess.run([python, "-m", "training.run"], capture_output=True, text=True, cwd=empty, check=False)
    assert "needs the [train] extra" in training.stderr
    subprocess.run([python, "-m", "training.convert", "--help"], cwd=empty, check=True)
    shutil.rmtree(tmp_path / "venv")
