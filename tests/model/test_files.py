import os
import subprocess
import sys
import time

import pytest

from model.errors import UserError
from model.files import require_writable, scratch_folder, scratch_name, sweep_scratch
from tests.support.users import forbidden_folder
from tests.support.waiting import ROOT


def test_a_folder_that_can_be_made_passes_and_is_not_made(tmp_path):
    require_writable(tmp_path / "a/b", "the store")
    assert not list(tmp_path.iterdir())


def test_a_forbidden_folder_is_named_with_its_owner_and_the_remedy():
    owner = os.geteuid()
    with forbidden_folder() as folder, pytest.raises(UserError) as raised:
        require_writable(folder / "runs", "the run folder", "--run-dir")
    message = str(raised.value)
    assert message.startswith(f"Cannot write to the run folder, {folder}/runs: {folder} belongs to ")
    assert f"user {owner}" in message.partition("with mode 555")[0]
    assert (f"`chmod u+rwx {folder}`" if owner else f"`chown 10001:{os.getegid()} {folder}`") in message
    assert message.endswith("Or choose another folder with --run-dir.")


def test_a_file_or_a_broken_link_in_the_way_is_named(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("nowhere")
    with pytest.raises(UserError, match="file is a file, not a folder"):
        require_writable(tmp_path / "file/out", "the output")
    with pytest.raises(UserError, match="link is a broken link, not a folder"):
        require_writable(tmp_path / "link", "the output")


def test_scratch_can_be_renamed_and_leaves_nothing(tmp_path):
    with scratch_folder(tmp_path) as scratch:
        (scratch / "file").touch()
        scratch.rename(tmp_path / "done")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["done", "file"]


def test_scratch_stays_while_its_process_lives_and_goes_after_a_kill(tmp_path):
    code = "import sys, pathlib, model.files as f\nwith f.scratch_folder(pathlib.Path(sys.argv[1])): print(); input()"
    command = [sys.executable, "-u", "-c", code, tmp_path]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        sweep_scratch(tmp_path)
        assert len(list(tmp_path.iterdir())) == 1
        process.kill()
    with scratch_folder(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_scratch_with_no_lock_goes_after_a_day_and_a_users_folder_never(tmp_path, monkeypatch):
    (old := scratch_name(tmp_path / "any")).mkdir()
    (theirs := tmp_path / ".partial-results").mkdir()
    sweep_scratch(tmp_path)
    assert old.exists()
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    sweep_scratch(tmp_path)
    assert list(tmp_path.iterdir()) == [theirs]
