"""One model in a store: listing, reading, publishing and removing its versions."""

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterable
from pathlib import Path

from model.errors import UserError
from model.store import routing
from model.store.copies import DEFAULT_LIMIT
from model.store.folder import FolderStorage
from model.store.live import Live, candidates
from model.store.manifest import BadVersionError, Manifest, verify
from model.store.routing import DROP_FILES, PINNED, TRIAL_FILES, Role, Routing, Trial
from model.store.storage import LAST_VERSION, NUMBER, Approval, Storage, StoreError, as_url

DEFAULT_STORE = Path("model-store")
DEFAULT_NAME = "detector"
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,62}")

Check = Callable[[Path], Manifest]  # of a version's folder: `verify`, or one that also loads the model


class BadNameError(UserError):
    pass


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise BadNameError(
            f"{name[:80]!r} is not a model's name. Use at most 63 of a-z, 0-9, - and _, and start with a letter."
        )
    if name == PINNED:
        raise BadNameError(f"A model cannot be named {PINNED}: the store has a file of that name.")
    return name


def open_storage(location: str | Path, cache_bytes: int = DEFAULT_LIMIT, polled: bool = False) -> Storage:
    if url := as_url(location):
        from model.store.bucket import BucketStorage  # a folder's users need not wait for fsspec

        return BucketStorage(url, cache_bytes, polled)
    return FolderStorage(Path(location))


def open_model(location: str | Path, name: str | None = None) -> "StoredModel":
    """One model of the store in this folder or at this URL. Without a name, the model at the top."""
    return StoredModel(open_storage(location), name)


class StoredModel:
    def __init__(self, storage: Storage | Path, name: str | None = None) -> None:
        self.name = DEFAULT_NAME if name is None else check_name(name)
        self._storage = open_storage(storage) if isinstance(storage, Path) else storage
        self._model = "" if self.name == DEFAULT_NAME else f"{self.name}/"
        self.location = str(self._storage.address(""))  # of the whole store
        self.root = self._storage.address(self._model)  # of this model: a folder, or a URL

    @property
    def flags(self) -> str:
        """What names this model on a command line."""
        return shlex.join(["--store", self.location, *(["--name", self.name] if self._model else [])])

    def command(self, words: str) -> str:
        """A store command for this model, as the user would type it."""
        return f"rcnn-serve store {words}" + ("" if self.root == DEFAULT_STORE else f" {self.flags}")

    def named(self, name: str | None) -> "StoredModel":
        return StoredModel(self._storage, name)

    def names(self) -> list[str]:
        """Every model of the store that has a version, or whose folder cannot be read."""
        others = sorted(name for name in self._storage.folders() if _NAME.fullmatch(name))
        names = []
        for name in [DEFAULT_NAME, *(name for name in others if name not in (DEFAULT_NAME, PINNED))]:
            with contextlib.suppress(OSError):
                if not self.named(name).versions():
                    continue
            names.append(name)
        return names

    def exists(self) -> bool:
        """Whether the store does, with or without this model."""
        return self._storage.exists()

    def stands_for_default_model(self) -> bool:
        """Whether it is the default store and holds no model, or exists and is empty. Any other may be a mistake."""
        if self.names() or self.named(None).pinned():
            return False
        is_default = self._storage.address("") == DEFAULT_STORE
        return (is_default and (self.exists() or not os.path.lexists(DEFAULT_STORE))) or self._storage.is_empty()

    def versions(self) -> list[int]:
        """Oldest first, whether or not they pass their checks."""
        return self._storage.versions(self._model)

    def files(self, version: int) -> list[str]:
        """All that its folder holds, whatever its manifest lists."""
        return self._storage.files(self._model, version)

    def stamp(self, version: int) -> str:
        """Changes whenever one of the version's files does."""
        return self._storage.stamp(self._model, version)

    def manifest(self, version: int) -> Manifest:
        return self._storage.manifest(self._model, version)

    def manifests(self) -> dict[int, Manifest | None]:
        """Of every version. None where it cannot be read."""
        manifests: dict[int, Manifest | None] = dict.fromkeys(self.versions())
        for version in manifests:
            with contextlib.suppress(BadVersionError):
                manifests[version] = self.manifest(version)
        return manifests

    def inspect(self, version: int) -> Manifest:
        """The manifest, after every check of the files that needs no download."""
        return self._storage.inspect(self._model, version)

    def hold(self, version: int) -> contextlib.AbstractContextManager[Path]:
        """The version as a local folder. A bucket's is downloaded and verified, and kept at least until the exit."""
        return self._storage.hold(self._model, version)

    def path(self, version: int) -> Path:
        """`hold`, for a folder that is read at once: a bucket's may have to make room for later downloads."""
        with self.hold(version) as folder:
            return folder

    def checked(self, version: int, check: Check = verify) -> Manifest:
        if version not in self.versions():
            raise BadVersionError("It is missing from the store.")
        with self.hold(version) as folder:
            return check(folder)

    def candidates(self, routing: Routing | None = None) -> list[int]:
        """For live, under the store's own routing unless another is given."""
        return candidates(self.manifests(), routing or self._usable_routing())

    def live(self, check: Check = verify) -> Live | None:
        """The version that a command works with. If that is broken, no other takes its place."""
        if not (numbers := self.candidates()):
            return None
        try:
            return Live(numbers[0], self.checked(numbers[0], check))
        except BadVersionError as error:
            raise BadVersionError(
                f"Version {numbers[0]}, the {'pinned' if self.pinned() else 'newest'} one in {self.root}, cannot be "
                f"used. {error}\nRestore it, or choose another with `{self.command('pin N')}`."
            ) from error

    def first_good(self, versions: Iterable[int], check: Check = verify) -> tuple[Live | None, dict[int, str]]:
        """Of the candidates, the one that a service starts with. Also why each before it is refused."""
        refused: dict[int, str] = {}
        for version in versions:
            try:
                return Live(version, self.checked(version, check)), refused
            except BadVersionError as error:
                refused[version] = str(error)
        return None, refused

    def require_writable(self) -> None:
        """Call before any work whose result goes here."""
        self._storage.require_writable(self._model)

    def publish(self, source: Path, approve: Approval | None = None) -> int:
        """Copy a version in under a number that was never used. It appears whole or not at all.

        `approve` raises to refuse it, and is called again whenever another version has come first.
        """
        approved: list[list[int]] = []

        def approve_once() -> None:
            if approve and (versions := self.versions()) not in approved:
                approve()
                approved.append(versions)

        approve_once()  # a refusal should not cost a copy
        version = self._publish(source, only_first=False, approve=approve_once if approve else None)
        assert version is not None
        return version

    def publish_first(self, source: Path) -> int | None:
        """Publish, unless the model has gained a version meanwhile."""
        return self._publish(source, only_first=True)

    def announce(self, version: int) -> str:
        """What to tell the user about a version that was just published."""
        message = f"Published version {version}: {self._storage.address(f'{self._model}{version}')}"
        with contextlib.suppress(UserError):  # it is published, even if the bucket has gone down since
            if self.read(PINNED) is not None:
                message += f"\nThe store is pinned, so it will not go live until you run `{self.command('unpin')}`."
        return message

    def remove(self, version: int) -> bool:
        """Unless it is pinned, a canary or a shadow, or becomes one meanwhile. See `rollout._give_role`."""

        def has_role() -> bool:
            return version in self.routing().versions

        return not has_role() and self._storage.remove(self._model, version, has_role)

    def sweep(self) -> int:
        """Remove what publishers that were killed left behind over a day ago. Returns how many there were."""
        return self._storage.sweep(self._model)

    def require(self, version: int) -> None:
        if version not in (versions := self.versions()):
            raise UserError(f"There is no version {version}. The store has: {versions or 'none'}.")

    def routing(self) -> Routing:
        return Routing(self.pinned(), self.trial("canary"), self.trial("shadow"))

    def pinned(self) -> int | None:
        return None if (content := self.read(PINNED)) is None else routing.parse_pin(content)

    def trial(self, role: Role) -> Trial | None:
        content = self.read(TRIAL_FILES[role])
        return None if content is None else routing.parse_trial(role, content, self.read(DROP_FILES[role]))

    def usable_trial(self, role: Role) -> Trial | None:
        """A broken file is ignored, as a service ignores it: it must not stand in the way of a rollback."""
        try:
            return self.trial(role)
        except StoreError:
            raise
        except UserError:
            return None

    def read(self, name: str) -> bytes | None:
        """One of the small files beside the versions."""
        return self._storage.read(self._model + name)

    def write(self, name: str, content: bytes) -> None:
        self._storage.write(self._model + name, content)

    def delete(self, name: str) -> None:
        self._storage.delete(self._model + name)

    def refresh(self) -> None:
        self._storage.refresh()

    def _publish(self, source: Path, only_first: bool, approve: Approval | None = None) -> int | None:
        # A store that an earlier release wrote has no record of its numbers, but its pin may name a deleted version.
        used = max([self._last_version(), *self._usable_routing().versions])
        version = self._storage.publish(self._model, source, list(verify(source).files), used, only_first, approve)
        recorded = 0
        with contextlib.suppress(UserError, OSError):  # it is published all the same
            # Until nothing is higher, since this write may land after that of a later publisher.
            while version and (highest := max(version, self._last_version(), *self.versions())) > recorded:
                self.write(LAST_VERSION, f"{highest}\n".encode())
                recorded = highest
        return version

    def _last_version(self) -> int:
        text = (self.read(LAST_VERSION) or b"").decode("utf-8-sig", errors="replace").strip()
        return int(text) if NUMBER.fullmatch(text) else 0

    def _usable_routing(self) -> Routing:
        return Routing(self.pinned(), self.usable_trial("canary"), self.usable_trial("shadow"))
