"""A version's folder as it was at one look, and a worker that holds exactly those files."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from app.settings import Settings
from app.worker.handle import Worker
from model.store.manifest import BadVersionError, Manifest, read_manifest, verify

Stamp = tuple[object, ...]  # changes whenever one of a folder's files does


@dataclass(frozen=True)
class StoredVersion:
    folder: Path
    stamp: Stamp
    manifest: Manifest | None
    error: str | None = None  # why there is no manifest


def look_at(folder: Path, earlier: StoredVersion | None = None) -> StoredVersion:
    stamp = _stamp(folder)
    if earlier and earlier.manifest and (earlier.folder, earlier.stamp) == (folder, stamp):
        return earlier
    try:
        return StoredVersion(folder, stamp, read_manifest(folder))
    except BadVersionError as error:
        return StoredVersion(folder, stamp, None, str(error))


async def start_worker(
    folder: Path, settings: Settings, expected: Manifest | None = None, beside_another: bool = False
) -> tuple[Manifest, Worker]:
    """Every worker starts here, so none answers from files that differ from their checksums."""
    before = await asyncio.to_thread(_stamp, folder)
    manifest = await asyncio.to_thread(verify, folder)
    if expected not in (None, manifest):
        raise BadVersionError("Its files were replaced by those of another model.")
    worker = await Worker.start(folder, settings, beside_another)
    try:
        if not before or await asyncio.to_thread(_stamp, folder) != before:
            raise BadVersionError("Its files changed while it was being loaded.")
    except BaseException:
        await worker.stop()
        raise
    return manifest, worker


def _stamp(folder: Path) -> Stamp:
    try:
        return tuple((p.name, (s := p.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for p in sorted(folder.rglob("*")))
    except OSError:  # a file vanished in mid-copy
        return ()
