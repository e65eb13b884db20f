"""Work that is left to a child process: it needs `training` or TensorFlow, or a damaged model can crash it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from model.errors import TemporaryError, UserError
from model.failures import FailureFile


def command(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-u", "-m", module, *map(str, arguments)]


def environment() -> dict[str, str]:
    """With it a child finds this copy of the packages, and not some `model.py` in the working folder."""
    search_path = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(search_path)}


def run(module: str, *arguments: str | Path, stdout: int | None = None) -> None:
    """To its end. Raises the failure that the child reports. Its stderr is shown only if its `stdout` is ours."""
    sys.stdout.flush()
    with FailureFile() as failures:
        child = subprocess.run(
            command(module, *arguments),
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=environment() | failures.environment,
            check=False,
        )
        if child.returncode and (failure := failures.read()):
            raise (TemporaryError if child.returncode == TemporaryError.exit_code else UserError)(failure.message)
    if stdout is None:
        sys.stderr.write(child.stderr)
    if child.returncode:
        was_killed = -child.returncode in (signal.SIGKILL, signal.SIGTERM)
        raise (TemporaryError if was_killed else UserError)(
            f"The process that ran it ended with status {child.returncode}."
        )
