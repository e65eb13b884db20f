"""A version as it was at one look at the store, and a worker that holds exactly those files."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from app.settings import Settings
from app.worker.handle import Worker
from model.store.manifest import BadVersionError, Manifest, read_manifest, verify
from model.store.versions import Store
from model.store.watcher import Stored


@dataclass(frozen=True)
class StoredVersion:
    stamp: str  # changes whenever one of its files does
    manifest: Manifest | None
    error: str | None  # why there is no manifest
    hold: Callable[[], contextlib.AbstractContextManager[Path]]  # its folder, which a bucket has to download
    stamp_now: Callable[[], str]

    @classmethod
    def in_store(cls, store: Store, number: int, seen: Stored) -> "StoredVersion":
        return cls(seen.stamp, seen.manifest, seen.error, partial(store.hold, number), partial(store.stamp, number))

    @classmethod
    def at(cls, folder: Path) -> "StoredVersion":
        """One outside the store, which nothing changes."""
        return cls("", read_manifest(folder), None, lambda: contextlib.nullcontext(folder), lambda: "")

    async def start_worker(
        self, folder: Path, settings: Settings, expected: Manifest | None = None, beside: Sequence[str] = ()
    ) -> tuple[Manifest, Worker]:
        """Every worker starts here, so none answers from files that differ from their checksums."""
        before = await asyncio.to_thread(self.stamp_now)
        manifest = await asyncio.to_thread(verify, folder)
        if expected not in (None, manifest):
            raise BadVersionError("Its files were replaced by those of another model.")
        worker = await Worker.start(folder, settings, beside)
        try:
            if await asyncio.to_thread(self.stamp_now) != before:
                raise BadVersionError("Its files changed while it was being loaded.")
        except BaseException:
            await worker.stop()
            raise
        return manifest, worker
