"""One model in a store: listing, publishing and removing its versions, and choosing who gets the traffic."""

import contextlib
import re
import shlex
from pathlib import Path

from model.errors import UserError
from model.store import routing
from model.store.copies import DEFAULT_LIMIT
from model.store.folder import Folder
from model.store.manifest import BadVersionError, Manifest, verify
from model.store.routing import DROP_FILES, PINNED, ROLES, TRIAL_FILES, Drop, Role, Routing, Trial
from model.store.storage import Storage, as_url

DEFAULT_STORE = Path("model-store")
DEFAULT_NAME = "detector"
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,62}")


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
        from model.store.bucket import Bucket  # a folder's users need not wait for fsspec

        return Bucket(url, cache_bytes, polled)
    return Folder(Path(location))


def open_store(location: str | Path, name: str | None = None) -> "Store":
    """One model of the store in this folder or at this URL. Without a name, the model at the top."""
    return Store(open_storage(location), name)


class Store:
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

    def named(self, name: str | None) -> "Store":
        return Store(self._storage, name)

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

    def versions(self) -> list[int]:
        """Oldest first, whether or not they pass their checks."""
        return self._storage.versions(self._model)

    def stamp(self, version: int) -> str:
        """Changes whenever one of the version's files does."""
        return self._storage.stamp(self._model, version)

    def manifest(self, version: int) -> Manifest:
        return self._storage.manifest(self._model, version)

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

    def live(self, besides: int | None = None) -> tuple[int, Manifest] | None:
        """What a service would serve, as far as checksums tell: the pinned version, or else the newest whole one."""
        pinned = self.pinned()
        for version in [*([pinned] if pinned else []), *reversed(self.versions())]:
            if version != besides:
                with contextlib.suppress(BadVersionError):
                    return version, verify(self.path(version))
        return None

    def publish(self, source: Path) -> int:
        """Copy a version in under the next number. It appears whole or not at all."""
        version = self._storage.publish(self._model, source, list(verify(source).files), only_first=False)
        assert version is not None
        return version

    def publish_first(self, source: Path) -> bool:
        """Publish as version 1, unless the store has gained a version meanwhile."""
        return self._storage.publish(self._model, source, list(verify(source).files), only_first=True) is not None

    def announce(self, version: int) -> str:
        """What to tell the user about a version that was just published."""
        message = f"Published version {version}: {self._storage.address(f'{self._model}{version}')}"
        with contextlib.suppress(UserError):  # it is published, even if the bucket has gone down since
            if self._read(PINNED) is not None:
                flags = "" if self.root == DEFAULT_STORE else f" {self.flags}"
                message += (
                    f"\nThe store is pinned, so it will not go live until you run `python -m model.store unpin{flags}`."
                )
        return message

    def remove(self, version: int) -> None:
        self._storage.remove(self._model, version)

    def sweep(self) -> int:
        """Remove what publishers that were killed left behind over a day ago. Returns how many there were."""
        return self._storage.sweep(self._model)

    def require(self, version: int) -> None:
        if version not in (versions := self.versions()):
            raise UserError(f"There is no version {version}. The store has: {versions or 'none'}.")

    def routing(self) -> Routing:
        return Routing(self.pinned(), self.trial("canary"), self.trial("shadow"))

    def pinned(self) -> int | None:
        return None if (content := self._read(PINNED)) is None else routing.parse_pin(content)

    def pin(self, version: int) -> None:
        self._check(version, "pinned")
        self._storage.write(self._model + PINNED, f"{version}\n".encode())
        self._end_trials_of(version)

    def unpin(self) -> None:
        self._storage.delete(self._model + PINNED)
        self._end_trials_of(max(self.versions(), default=0))

    def trial(self, role: Role) -> Trial | None:
        content = self._read(TRIAL_FILES[role])
        return None if content is None else routing.parse_trial(role, content, self._read(DROP_FILES[role]))

    def start_trial(self, role: Role, version: int, share: float) -> int:
        """Returns the version that it is tried against, which is pinned: else an ended trial would go live."""
        self._check(version, f"a {role}")
        live = self.pinned()
        if live == version:
            raise UserError(f"Version {version} is pinned, so it is live. Pin the version to try it against.")
        if live is None:
            if (other := self.live(besides=version)) is None:
                raise UserError(f"Version {version} is the only good version, so there is none to try it against.")
            self.pin(live := other[0])
        self._storage.write(
            self._model + TRIAL_FILES[role], Trial(version=version, share=share).model_dump_json().encode()
        )
        self._storage.delete(self._model + DROP_FILES[role])
        self._end_trials_of(version, but=role)
        return live

    def end_trial(self, role: Role) -> None:
        for name in (TRIAL_FILES[role], DROP_FILES[role]):
            self._storage.delete(self._model + name)

    def drop_trial(self, role: Role, trial: Trial, reason: str) -> None:
        """Tell every replica that this trial has failed. One that was started since goes on."""
        if (current := self.trial(role)) and current.id == trial.id and not current.dropped:
            content = Drop(id=trial.id, reason=reason).model_dump_json().encode()
            self._storage.write(self._model + DROP_FILES[role], content)

    def _end_trials_of(self, version: int, but: Role | None = None) -> None:
        for role in ROLES:
            try:
                trial = self.trial(role)
            except UserError:  # a broken file must not stand in the way of a rollback
                continue
            if role != but and trial and trial.version == version:
                self.end_trial(role)

    def _check(self, version: int, purpose: str) -> None:
        self.require(version)
        try:
            verify(self.path(version))
        except BadVersionError as error:
            raise BadVersionError(f"Version {version} cannot be {purpose}. {error}") from error

    def _read(self, name: str) -> bytes | None:
        return self._storage.read(self._model + name)
