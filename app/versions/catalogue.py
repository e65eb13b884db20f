"""What the store holds, and which of it has been refused."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

from app import metrics
from app.logs import log
from model.errors import UserError
from model.store.manifest import BadVersionError, Manifest, read_manifest
from model.store.versions import Store

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 4, 300


@dataclass(frozen=True)
class Stored:
    folder: Path
    stamp: tuple[object, ...]  # changes whenever one of its files does
    manifest: Manifest | None
    error: str | None = None  # why there is no manifest


@dataclass(frozen=True)
class Listing:
    versions: dict[int, Stored] = field(default_factory=dict)
    pinned: int | None = None
    error: str | None = None  # the store or its pin cannot be read, so nothing may change


def look_at(folder: Path, earlier: Stored | None = None) -> Stored:
    try:
        stamp = tuple(
            (p.name, (s := p.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for p in sorted(folder.rglob("*"))
        )
    except OSError:  # a file vanished in mid-copy
        stamp = ()
    if earlier and earlier.manifest and (earlier.folder, earlier.stamp) == (folder, stamp):
        return earlier
    try:
        return Stored(folder, stamp, read_manifest(folder))
    except BadVersionError as error:
        return Stored(folder, stamp, None, str(error))


def scan(store: Store, earlier: Listing) -> Listing:
    """Blocks for as long as the filesystem does: call it in a thread."""
    versions = earlier.versions
    try:
        versions = {number: look_at(store.path(number), earlier.versions.get(number)) for number in store.versions()}
        return Listing(versions, store.pinned())
    except OSError as error:
        return Listing(versions, earlier.pinned, f"The store {store.root} cannot be read: {error.strerror}.")
    except UserError as error:
        return Listing(versions, None, str(error))


@dataclass(frozen=True)
class _Refusal:
    stamp: tuple[object, ...]
    reason: str
    pause: float
    retry_at: float


class Refusals:
    """A refused version is tried again when its files change; and after a growing pause, unless it is `permanent`."""

    def __init__(self) -> None:
        self._refusals: dict[int, _Refusal] = {}

    def add(self, version: int, stored: Stored, check: str, reason: str, permanent: bool) -> None:
        earlier = self._refusals.get(version)
        again = earlier is not None and earlier.stamp == stored.stamp
        pause = min(2 * earlier.pause, _LAST_RETRY_SECONDS) if earlier and again else _FIRST_RETRY_SECONDS
        self._refusals[version] = _Refusal(
            stored.stamp, reason, pause, math.inf if permanent else time.monotonic() + pause
        )
        if earlier is None or earlier.reason != reason:
            log.warning("Version %d is refused. %s", version, reason)
            metrics.REFUSALS.labels(check).inc()

    def clear(self, version: int) -> None:
        self._refusals.pop(version, None)

    def reason(self, version: int, stored: Stored) -> str | None:
        refusal = self._refusals.get(version)
        return refusal.reason if refusal and refusal.stamp == stored.stamp else stored.error

    def holds(self, version: int, stored: Stored) -> bool:
        refusal = self._refusals.get(version)
        return refusal is not None and refusal.stamp == stored.stamp and time.monotonic() < refusal.retry_at
