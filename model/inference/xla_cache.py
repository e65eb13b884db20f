"""XLA's compiled programs, kept on disk for swaps and restarts.

XLA trusts whatever file it finds, and a damaged one fails that compile for good. So each has its checksum beside it.
"""

import contextlib
import hashlib
import os
from importlib import metadata
from pathlib import Path

from model import runtime
from model.errors import UserError
from model.files import require_writable, sha256

LIMIT = 2**30  # bytes, beyond which the oldest go
_FLAG = "--tf_xla_persistent_cache_directory"

_folder: Path | None = None


def open_for(card: str, limit: int = LIMIT) -> None:
    """Before TensorFlow is imported. XLA's own key has neither the card nor its own version."""
    global _folder  # noqa: PLW0603, since XLA's setting is the whole process's too
    key = hashlib.sha256(f"{card} {metadata.version('tensorflow')}".encode()).hexdigest()[:16]
    folder, flags = runtime.cache_folder() / "xla" / key, os.environ.get("TF_XLA_FLAGS", "")
    if _FLAG in flags and str(folder) not in flags:  # the user's own
        return
    with contextlib.suppress(OSError, UserError):  # each load then compiles for itself
        require_writable(folder, "the cache")
        folder.mkdir(parents=True, exist_ok=True)
        _keep_whole_programs(folder, limit)
        runtime.add_flag("TF_XLA_FLAGS", _FLAG, f"'{folder}'")
        _folder = folder


def seal() -> None:
    """After a compile: record the checksums of the new programs."""
    for program in _folder.glob("*.pb") if _folder else ():
        with contextlib.suppress(OSError):  # it is then compiled again
            if not _checksum_of(program).exists():
                _checksum_of(program).write_text(sha256(program))


def _checksum_of(program: Path) -> Path:
    return program.with_suffix(".sha256")


def _keep_whole_programs(folder: Path, room: int) -> None:
    found = {}
    for program in folder.glob("*.pb"):
        with contextlib.suppress(FileNotFoundError):  # another process is doing the same
            found[program] = program.stat()
    for program in sorted(found, key=lambda program: -found[program].st_mtime):
        room -= found[program].st_size
        if room < 0 or not _is_whole(program):
            program.unlink(missing_ok=True)
            _checksum_of(program).unlink(missing_ok=True)


def _is_whole(program: Path) -> bool:
    try:
        return _checksum_of(program).read_bytes() == sha256(program).encode()
    except OSError:
        return False
