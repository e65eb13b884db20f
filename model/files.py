"""Writing files: whether it can be done, and so that a crash leaves the old content or the new, never a part."""

import errno
import fcntl
import hashlib
import os
import pwd
import re
import shlex
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from model.errors import UserError

SCRATCH_PREFIX = ".partial-"
_LOCK = ".in-use"  # in a scratch folder, and locked for as long as its process lives
_UNLOCKED_SECONDS = 24 * 3600  # for which scratch with no such file is taken to be in use


def require_writable(folder: Path, what: str, instead: str = "") -> None:
    """Raise a `UserError` unless files can be made in `folder`, or it can be made. Nothing is left behind.

    `what` names it, as in "the store". `instead` is the flag or variable that chooses another, as in "--store".
    """
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        # A real file, since a share's server can refuse what the permission bits allow.
        tempfile.TemporaryFile(dir=nearest, prefix=SCRATCH_PREFIX).close()
    except OSError as error:
        other = f" Or choose another folder with {instead}." if instead else ""
        raise UserError(f"Cannot write to {what}, {folder}: {_obstacle(nearest, error)}{other}") from error


def _obstacle(path: Path, error: OSError) -> str:
    if error.errno == errno.EROFS:
        return f"{path} is on a read-only filesystem. Mount a writable volume there."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{path} is on a full disk. Free some space."
    if error.errno in (errno.ENOTDIR, errno.ENOENT):
        return f"{path} is {'a file' if path.exists() else 'a broken link'}, not a folder. Move it away."
    if not isinstance(error, PermissionError):
        return f"{error.strerror}. Check the filesystem that holds {path}."
    found, user, quoted = path.stat() if os.path.exists(path) else path.lstat(), os.geteuid(), shlex.quote(str(path))
    remedy = f"chmod u+rwx {quoted}" if found.st_uid == user else f"chown {user}:{os.getegid()} {quoted}"
    return (
        f"{path} belongs to {_user(found.st_uid)} with mode {stat.S_IMODE(found.st_mode):o}, and this command runs as "
        f"{_user(user)}. Run it as a user who may write there, or have the folder's administrator run `{remedy}`."
    )


def _user(number: int) -> str:
    try:
        return f"{pwd.getpwuid(number).pw_name} (user {number})"
    except KeyError:
        return f"user {number}"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """An empty folder under `parent`, to fill and perhaps rename. What a killed process leaves, the next removes."""
    sweep_scratch(parent)
    home = scratch_name(parent / "any")
    try:
        (home / "work").mkdir(parents=True)
        with (home / "lock").open("wb") as lock:
            with suppress(OSError):  # a share that has no locks: its age then decides
                fcntl.flock(lock, fcntl.LOCK_EX)
                (home / "lock").rename(home / _LOCK)  # only now, or a sweep could take it for abandoned
            yield home / "work"
    finally:
        shutil.rmtree(home, ignore_errors=True)


def sweep_scratch(parent: Path) -> None:
    """Remove the scratch folders of processes that have died."""
    for path in list(parent.glob(f"{SCRATCH_PREFIX}*")):
        with suppress(OSError):  # in use, another user's, or just removed
            if (path / _LOCK).exists():
                with (path / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path)
            elif _is_scratch_name(path) and time.time() - path.lstat().st_ctime > _UNLOCKED_SECONDS:
                shutil.rmtree(path)


def _is_scratch_name(path: Path) -> bool:
    return re.fullmatch("[0-9a-f]{32}", path.name.removeprefix(SCRATCH_PREFIX)) is not None


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def scratch_name(beside: Path) -> Path:
    """A hidden, unused name in the same folder. tempfile's would be unreadable for other users."""
    return beside.with_name(f"{SCRATCH_PREFIX}{uuid.uuid4().hex}")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    scratch = scratch_name(path)
    try:
        scratch.write_bytes(content)
        if durable:
            sync(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
