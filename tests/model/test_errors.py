import errno
import os
import signal

import pytest

from model import children
from model.errors import LostWorkerError, TemporaryError, UserError, run_command
from model.store.live import HeldBackError


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (UserError("no such class"), 1),
        (FileNotFoundError(errno.ENOENT, "missing"), 1),
        (PermissionError(errno.EACCES, "denied"), 1),
        (OSError(errno.ENOSPC, "full"), 1),
        (caused(UserError("no data"), FileNotFoundError(errno.ENOENT, "missing")), 1),
        (HeldBackError("worse"), 3),
        (caused(HeldBackError("worse"), TimeoutError()), 3),
        (LostWorkerError("gone"), 75),
        (OSError(errno.ESTALE, "stale handle"), 75),
        (caused(UserError("no bucket"), caused(ValueError(), OSError(errno.ECONNREFUSED, "refused"))), 75),
        (caused(UserError("not built"), TemporaryError("killed")), 75),
        (RuntimeError("the driver fell over"), 70),
        (KeyboardInterrupt(), 130),
    ],
)
def test_the_exit_status_says_whether_another_try_can_help(error, status, capsys):
    def command():
        raise error

    with pytest.raises(SystemExit) as ended:
        run_command(command)
    assert ended.value.code == status
    assert ("Traceback" in capsys.readouterr().err) == (status == 70)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("raise UserError('wrong')", UserError),
        ("raise TimeoutError('slow')", TemporaryError),
        (f"os.kill(os.getpid(), {signal.SIGKILL.value})", TemporaryError),
    ],
)
def test_a_childs_fault_is_temporary_in_its_parent_too(tmp_path, monkeypatch, body, kind):
    (tmp_path / "child.py").write_text(f"import os\nfrom model.errors import *\ndef f(): {body}\nrun_command(f)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(UserError) as raised:
        children.run("child")
    assert raised.type is kind
