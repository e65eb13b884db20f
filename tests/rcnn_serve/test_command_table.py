import json
import re
import subprocess
import sys
import tomllib

import pytest

from model.store.manifest import verify
from tests.support.command import python, rcnn_serve
from tests.support.pictures import PNG
from tests.support.waiting import ROOT

TRAIN_EXTRA = ["rich", "yaml", "lxml", "jinja2", "matplotlib", "imagehash", "google_crc32c"]


@pytest.fixture
def crowded(tmp_path):
    """A working folder whose files are named like our packages."""
    for name in ("app", "model", "training"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user\\'s file was imported')")
    (tmp_path / "a.png").write_bytes(PNG)
    return tmp_path


def test_help_lists_the_commands_and_a_wrong_one_is_refused(tmp_path):
    listed = re.findall(r"^    (\w+) ", rcnn_serve(cwd=tmp_path).stdout, re.MULTILINE)
    assert " ".join(sorted(listed)) == "audit check convert evaluate export label pick predict serve store train"
    wrong = rcnn_serve("predcit", cwd=tmp_path)
    assert (wrong.returncode, "invalid choice: 'predcit'" in wrong.stderr) == (2, True)


@pytest.mark.parametrize("command", ["predict", "convert", "serve", "store", "export", "label", "pick", "audit"])
def test_usage_needs_no_extra_and_shows_the_name_that_was_typed(command, crowded):
    assert rcnn_serve(command, "--help", cwd=crowded, without=TRAIN_EXTRA).stdout.startswith(
        f"usage: rcnn-serve {command} "
    )


def test_usage_of_a_module_shows_python_m():
    usage = subprocess.check_output([sys.executable, "-m", "rcnn_serve.predict", "-h"], cwd=ROOT, text=True)
    assert usage.startswith("usage: python -m rcnn_serve.predict ")


def test_predict_needs_no_extra_and_no_tensorflow_and_ignores_the_users_modules(crowded, spotter):
    done = rcnn_serve("predict", "a.png", "--model", spotter, cwd=crowded, without=[*TRAIN_EXTRA, "av", "tensorflow"])
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["detections"][0]["label"] == "red"


def test_child_processes_ignore_the_users_modules_too(crowded, spotter):
    done = rcnn_serve("store", "add", spotter, cwd=crowded)  # which tests the version in a child
    assert done.returncode == 0, done.stderr
    assert verify(crowded / "model-store/1").classes == ["red", "green", "blue"]


def test_the_import_names_a_file_that_hides_our_package(crowded):
    failed = python("from rcnn_serve import Predictor", cwd=crowded)
    assert f"ImportError: {crowded / 'model.py'} hides" in failed.stderr


def test_a_predictor_leaves_its_host_program_as_it_was(crowded, spotter):
    (crowded / "model.py").unlink()
    code = """
import gc, os, sys
from PIL import Image
del os.environ["TF_ENABLE_ONEDNN_OPTS"]
state = lambda: (dict(os.environ), gc.get_threshold(), list(sys.path), Image.MAX_IMAGE_PIXELS)
before = state()
from rcnn_serve import Predictor
print(Predictor(sys.argv[1])("a.png").labels, state() == before, "tensorflow" in sys.modules)
"""
    done = python(code, spotter, cwd=crowded)
    assert done.stdout == "['red'] True False\n", done.stderr


def test_the_version_is_the_projects(tmp_path):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert rcnn_serve("--version", cwd=tmp_path).stdout == f"rcnn-serve {version}\n"


def test_masks_and_blurring_need_no_extra(outliner, crowded):
    words = "predict", "a.png", "--model", outliner, "--masks", "--blur", "--out", "out"
    done = rcnn_serve(*words, cwd=crowded, without=[*TRAIN_EXTRA, "av", "scipy", "tensorflow"])
    assert (done.returncode, '"area": 1200' in done.stdout) == (0, True), done.stderr
