"""A store in a bucket, which has no rename: a conditional write claims a number, and the manifest goes in last."""

import contextlib
import hashlib
import itertools
import json
import math
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from model.files import scratch_name, sha256, write_atomically
from model.runtime import cache_folder
from model.store.bucket_index import Index
from model.store.copies import DEFAULT_LIMIT, LocalCopies
from model.store.manifest import MANIFEST, BadVersionError, Manifest, read_manifest
from model.store.objects import Objects
from model.store.storage import ABANDONED_AFTER_SECONDS, Approval, StoreError

CLAIM = ".claim"  # in a version's folder
CHANGED = ".changed"  # at the top; every change rewrites it, so that an idle poll reads nothing else
RELIST_SECONDS = 60  # for changes that did not: a copy made by hand, or a publisher killed at the last moment
UPLOAD_SECONDS = 300  # after its claim, a publisher is no longer waited for: it may have been killed
_TURN_SECONDS, _SILENT_TURNS = 1, 3


class BucketStorage:
    """With `polled`, answers come from the last `refresh`, even an earlier process's. Otherwise each one refreshes."""

    def __init__(self, url: str, cache_bytes: int = DEFAULT_LIMIT, polled: bool = False) -> None:
        self._objects, self._polled = Objects(url), polled
        self._cache = cache_folder() / "buckets" / hashlib.sha256(url.encode()).hexdigest()[:16]
        self._copies = LocalCopies(cache_folder() / "versions", cache_bytes)
        self._index = Index.load(self._cache / "index.json")
        self._lock = threading.Lock()
        self._seen: bytes | None = None
        self._listed_at = -math.inf
        self._outage: str | None = None

    def address(self, path: str) -> str:
        return f"{self._objects.url}/{path}".rstrip("/")

    def exists(self) -> bool:
        return not self._current().empty or self._objects.url.count("/") == 2

    def is_empty(self) -> bool:
        """Only a whole bucket can be: a prefix without objects is no different from a mistyped one."""
        return self.exists() and self._index.empty

    def require_writable(self, model: str) -> None:
        """With an object that leaves no trace, since even an empty bucket has a meaning."""
        self.refresh()
        self._objects.write(probe := f"{model}{scratch_name(Path('any')).name}", b"")
        self._objects.delete(probe)

    def refresh(self) -> None:
        with self._lock:
            try:
                seen = self._objects.read(CHANGED)  # first, so that a change during the listing is not missed
                if seen != self._seen or time.monotonic() - self._listed_at >= RELIST_SECONDS:
                    self._adopt(Index.fetch(self._objects))
                    self._seen, self._listed_at = seen, time.monotonic()
            except StoreError as error:
                self._outage = str(error)
                raise
            self._outage = None

    def folders(self) -> list[str]:
        return [model.removesuffix("/") for model in self._current().models if model]

    def read(self, path: str) -> bytes | None:
        return self._current().routing.get(path)

    def write(self, path: str, content: bytes) -> None:
        self._fail_if_down()
        self._objects.write(path, content)
        self._changed()

    def delete(self, path: str) -> None:
        self._fail_if_down()
        self._objects.delete(path)
        self._changed()

    def versions(self, model: str) -> list[int]:
        return sorted(number for number, files in self._current().models.get(model, {}).items() if MANIFEST in files)

    def files(self, model: str, version: int) -> list[str]:
        return list(self._current().files(model, version))

    def stamp(self, model: str, version: int) -> str:
        return self._index.stamp(model, version)

    def manifest(self, model: str, version: int) -> Manifest:
        index = self._index_with(model, version)
        folder = self._cache / index.stamp(model, version)
        with contextlib.suppress(OSError):
            if (folder / MANIFEST).stat().st_size == index.files(model, version)[MANIFEST].size:
                return read_manifest(folder)
        self._fail_if_down()
        if (content := self._objects.read(f"{model}{version}/{MANIFEST}")) is not None:
            with _as_store_error():
                folder.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / MANIFEST, content)
        return read_manifest(folder)

    def inspect(self, model: str, version: int) -> Manifest:
        manifest = self.manifest(model, version)
        if missing := sorted(manifest.files.keys() - self._index.files(model, version).keys()):
            raise BadVersionError(f"{missing[0]} is missing: the copy is not complete.")
        return manifest

    @contextlib.contextmanager
    def hold(self, model: str, version: int) -> Iterator[Path]:
        index = self._index_with(model, version)
        stamp, size = index.stamp(model, version), sum(file.size for file in index.files(model, version).values())
        if not self._copies.has(stamp):  # no good copy may make room for one that cannot come
            self._fail_if_down()
            self.inspect(model, version)
        with contextlib.ExitStack() as held:
            with _as_store_error():
                folder = held.enter_context(self._copies.hold(stamp, size, partial(self._download, model, version)))
            yield folder

    def publish(
        self, model: str, source: Path, files: list[str], above: int, only_first: bool, approve: Approval | None
    ) -> int | None:
        self._listed_at = -math.inf
        self.refresh()
        if only_first and self.versions(model):
            return None
        version = max([above, *self._index.models.get(model, {})]) + 1
        while (only_first and version > above + 1) or not self._claim(f"{model}{version}/{CLAIM}"):
            if only_first:
                raise StoreError(f"Another publisher has begun the first version in {self.address(model)}.")
            version += 1
        names, is_published = [name for name in files if name != CLAIM], False
        try:
            for name in names:
                self._objects.upload(source / name, f"{model}{version}/{name}")
            if approve:
                self._wait_for_earlier_claims(model, version)
                approve()
            if not approve or max(self.versions(model), default=0) < version:
                self._objects.upload(source / MANIFEST, f"{model}{version}/{MANIFEST}")
                is_published = True
        finally:
            if not is_published:
                with contextlib.suppress(StoreError):
                    self._delete_version(model, version, [*names, MANIFEST, CLAIM])
        self._changed()
        # If a higher number has overtaken it, it would never be live.
        return version if is_published else self.publish(model, source, files, version, only_first, approve)

    def remove(self, model: str, version: int, is_needed: Callable[[], bool]) -> bool:
        names, key, goes = self.files(model, version), f"{model}{version}/{MANIFEST}", False
        if (manifest := self._objects.read(key)) is None:
            return False
        if CLAIM in names:  # dated now, or another process would sweep the files while the manifest is away
            self._objects.write(f"{model}{version}/{CLAIM}", _new_claim())
        self.delete(key)
        try:
            goes = not is_needed()
        finally:
            if not goes:
                self.write(key, manifest)
        if goes:
            self._delete_version(model, version, names)
            self._changed()
        return goes

    def sweep(self, model: str) -> int:
        abandoned = {
            version: list(files)
            for version, files in self._current().models.get(model, {}).items()
            if CLAIM in files
            and MANIFEST not in files
            and (claimed := self._objects.modified(f"{model}{version}/{CLAIM}")) is not None
            and time.time() - claimed > ABANDONED_AFTER_SECONDS
        }
        for version, names in abandoned.items():
            self._delete_version(model, version, names)
            self._changed()
        return len(abandoned)

    def _current(self) -> Index:
        if not self._polled:
            self.refresh()
        return self._index

    def _index_with(self, model: str, version: int) -> Index:
        known = self._listed_at > -math.inf and MANIFEST in self._index.files(model, version)
        index = self._index if known else self._current()
        if MANIFEST not in index.files(model, version):
            raise BadVersionError("It is missing from the store.")
        return index

    def _adopt(self, index: Index) -> None:
        for stamp in self._index.stamps() - index.stamps():
            shutil.rmtree(self._cache / stamp, ignore_errors=True)
        if index != self._index or not (self._cache / "index.json").exists():
            index.save(self._cache / "index.json")
        self._index = index

    def _fail_if_down(self) -> None:
        """Between polls, so that nobody waits for one timeout after another."""
        if self._polled and self._outage:
            raise StoreError(self._outage)

    def _changed(self) -> None:
        self._listed_at = -math.inf
        with contextlib.suppress(StoreError):  # the change itself is made, and the next full listing shows it
            self._objects.write(CHANGED, uuid.uuid4().hex.encode())

    def _download(self, model: str, version: int, folder: Path) -> None:
        self._fail_if_down()
        for name, digest in self.inspect(model, version).files.items():
            file = folder / name
            if not file.resolve().is_relative_to(folder.resolve()):
                raise BadVersionError(f"{MANIFEST} lists {name}, which is outside the version.")
            if not (file.is_file() and sha256(file) == digest):
                file.parent.mkdir(parents=True, exist_ok=True)
                self._objects.download(f"{model}{version}/{name}", file)
        self._objects.download(f"{model}{version}/{MANIFEST}", folder / MANIFEST)

    def _wait_for_earlier_claims(self, model: str, version: int) -> None:
        """Publishers finish in the order of their numbers, so that each sees the version that it follows."""
        for turn in itertools.count():
            self._listed_at = -math.inf
            self.refresh()
            newest = max(self.versions(model), default=0)
            earlier = [number for number in self._index.models.get(model, {}) if newest < number < version]
            claimed = filter(None, (self._objects.modified(f"{model}{number}/{CLAIM}") for number in earlier))
            if all(time.time() - when > UPLOAD_SECONDS for when in claimed):
                return
            if turn == _SILENT_TURNS:
                print(f"Waiting for another publisher, {UPLOAD_SECONDS // 60} minutes at most.", file=sys.stderr)
            time.sleep(_TURN_SECONDS)

    def _claim(self, key: str) -> bool:
        """Whether this publisher got the number. The content decides, since services word a refusal differently."""
        token = _new_claim()
        for tries_left in (2, 1, 0):
            try:
                self._objects.create(key, token)
                break
            except StoreError:
                holder = self._objects.read(key)
                if holder == token:  # the reply was lost, and the client's own retry was refused
                    break
                if holder is not None:
                    return False
                if not tries_left:  # S3 answers 409 to a write that overlaps another, and asks for a retry
                    raise
        try:
            self._objects.create(key, token)
        except StoreError:
            return True
        self._objects.delete(key)
        raise StoreError(
            f"The service behind {self._objects.url} ignores conditional writes, so two publishers could overwrite "
            "each other. Upgrade it, or publish to a folder and copy the version's folder in."
        )

    def _delete_version(self, model: str, version: int, names: list[str]) -> None:
        """The manifest first, which hides the version; and the claim last, by which `sweep` finds what is left."""
        for name in sorted(names, key=lambda name: (name != MANIFEST, name == CLAIM)):
            self._objects.delete(f"{model}{version}/{name}")


def _new_claim() -> bytes:
    return json.dumps({"format": 1, "publisher": uuid.uuid4().hex}).encode()


@contextlib.contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"A local copy cannot be kept in {cache_folder()}: {error.strerror}. Set XDG_CACHE_HOME to another folder."
        ) from error
