"""The released commits, unpacked from the history, and what they store."""

import hashlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.runs import finish
from tests.support.waiting import ROOT, wait_for

RELEASES = {1: "00118e8", 2: "c23b316", 3: "6234519"}  # by the format that each stores
STEPS = 60
_FLAGS = [f"--steps={STEPS}", "--learning-rate=0.01", "--log-every=10", "--checkpoint-every=20"]

# With the release's own test helpers: its data, its small detector, and its `training.run`.
_TRAIN = """
import pathlib, runpy
from model import runtime
runtime.prepare()
from tests.support import runs, tiny
runs.patches(pathlib.Path("data"), names=("person", "dog"))  # classes that its docs name
tiny.write_trunk("trunk.safetensors")
runpy.run_path(tiny.__file__, run_name="__main__")
"""


# One after another in one process, which imports its libraries once.
_COMMANDS = """
import json, runpy, sys
for words in json.loads(sys.argv[1]):
    sys.argv = ["rcnn-serve", *words]
    try:
        runpy.run_module("rcnn_serve", run_name="__main__")
    except SystemExit as end:
        assert not end.code, f"status {end.code} from {words}"
    print("\\0", end="", flush=True)
"""


class Stored(NamedTuple):
    store: Path  # with version 1
    half_run: Path
    data: Path
    flags: list[str]  # of the run


@pytest.fixture(scope="session")
def _plain_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("DETECTOR_")]:
            patch.delenv(name)
        patch.setenv("TF_NUM_INTRAOP_THREADS", "1")  # processes run side by side on small tensors
        yield


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    return {number: _unpack(commit, tmp_path_factory.mktemp("release")) for number, commit in RELEASES.items()}


@pytest.fixture(scope="session")
def release(releases):
    """The latest. What an earlier one offered, that one offers too."""
    return releases[max(RELEASES)]


def python(tree, *arguments, cwd=None):
    """What that tree's code prints."""
    environment = os.environ | {"PYTHONPATH": str(tree), "COLUMNS": "1000"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, cwd=cwd or tree, env=environment, text=True)


def commands(tree, lines, cwd):
    """What each of these `rcnn-serve` commands prints. All must succeed."""
    printed = python(tree, "-c", _COMMANDS, json.dumps(lines, default=str), cwd=cwd).split("\0")[:-1]
    assert len(printed) == len(lines)
    return printed


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def _unpack(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.exit(
            f"This check needs the released commit {commit}, which this clone lacks. Run `git fetch --unshallow`. "
            f"git said: {archive.stderr.decode().strip()}",
            returncode=1,
        )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _training(_plain_settings, releases, pytestconfig):
    """It goes on beside the checks that do not need it. Releases do not change, so pytest's cache keeps the result."""
    key = hashlib.sha256(repr((_TRAIN, _FLAGS)).encode()).hexdigest()[:16]
    folders = {number: pytestconfig.cache.mkdir(f"compat-{commit}-{key}") for number, commit in RELEASES.items()}
    with ThreadPoolExecutor() as pool:
        yield {number: pool.submit(_train, releases[number], folders[number]) for number in RELEASES}


@pytest.fixture(scope="session")
def stored(_training):
    return _training[max(RELEASES)].result()


@pytest.fixture(scope="session")
def stored_by_all(_training):
    return {number: future.result() for number, future in _training.items()}


@pytest.fixture(scope="session", params=RELEASES, ids=RELEASES.values())
def stored_by_each(_training, request):
    return _training[request.param].result()


@pytest.fixture(scope="session", params=[number for number in RELEASES if number > 1], ids=RELEASES.get)
def each_that_labels(releases, _training, request):
    """A release that has `predict` and captures images, and what it stored."""
    return releases[request.param], _training[request.param].result()


def _train(release, folder):
    """One run of the release. A copy of its folder from half way is what a power cut would have left."""
    flags = [f"--data={folder}/data", f"--trunk-weights={folder}/trunk.safetensors", *_FLAGS]
    stored = Stored(folder / "model-store", folder / "half-run", folder / "data", flags)
    if (folder / "run/finished").exists():
        return stored
    shutil.rmtree(folder)
    folder.mkdir()
    variables = {
        "PYTHONPATH": str(release),
        "XDG_CACHE_HOME": str(folder),
        "CUDA_VISIBLE_DEVICES": "",
        "WITH_ONNX": "1",
    }
    process = subprocess.Popen(
        [sys.executable, "-c", _TRAIN, "--run-dir=run", *flags],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        wait_for(lambda: (folder / "run/checkpoint.safetensors").exists() or process.poll() is not None)
        if process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            shutil.copytree(folder / "run", folder / "half-run")
    finally:
        process.send_signal(signal.SIGCONT)
        finish(process)
    return stored
