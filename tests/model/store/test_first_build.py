"""A build of the default model that is cut short leaves nothing for long."""

import os
import signal
import subprocess
import sys

import pytest

from model.errors import UserError
from model.store.default_model import default_model
from tests.support.users import forbidden_folder
from tests.support.waiting import ROOT, wait_for

_COMMAND = """
import signal, sys
from model.store.default_model import default_model
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
default_model()
"""


@pytest.mark.slow
@pytest.mark.parametrize(("number", "to_group"), [("SIGTERM", False), ("SIGTERM", True), ("SIGKILL", True)])
def test_a_signal_leaves_no_scratch_beyond_the_next_command(trunk_file, tmp_path, monkeypatch, number, to_group):
    monkeypatch.setenv("DETECTOR_WEIGHTS_DIR", str(trunk_file.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache = tmp_path / "rcnn-serve"
    with subprocess.Popen([sys.executable, "-c", _COMMAND], cwd=ROOT, start_new_session=True) as process:
        wait_for(lambda: list(cache.glob(".partial-*/work/*")), "the build")
        (os.killpg if to_group else os.kill)(process.pid, signal.Signals[number])
    if number == "SIGKILL":
        assert list(cache.iterdir())
        (tmp_path / "model.safetensors").touch()  # so that the next build ends at once
        monkeypatch.setenv("DETECTOR_WEIGHTS_DIR", str(tmp_path))
        with pytest.raises(UserError, match="SHA-256 differs"):
            default_model()
    assert not list(cache.iterdir())


def test_a_cache_that_cannot_be_written_is_named_before_anything_is_fetched(monkeypatch):
    with forbidden_folder() as folder:
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
        with pytest.raises(UserError, match=r"Cannot write to the cache, .* XDG_CACHE_HOME"):
            default_model()
