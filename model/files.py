"""Writing files so that a crash leaves the old content or the new, never a part."""

import hashlib
import os
import uuid
from pathlib import Path

SCRATCH_PREFIX = ".partial-"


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
