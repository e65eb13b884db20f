"""Listing, publishing, pinning and removing versions."""

import errno
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from model.errors import UserError
from model.files import scratch_name, sync, write_atomically
from model.store.manifest import MANIFEST, BadVersionError, Manifest, verify

DEFAULT_STORE = Path("model-store")
DEFAULT_NAME = "detector"
_NUMBER = re.compile(r"[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Store:
    root: Path
    name: str = DEFAULT_NAME

    def path(self, version: int) -> Path:
        return self.root / str(version)

    def versions(self) -> list[int]:
        """Oldest first, whether or not they are whole."""
        try:
            return sorted(int(entry.name) for entry in self.root.iterdir() if _NUMBER.fullmatch(entry.name))
        except FileNotFoundError:
            return []

    def pinned(self) -> int | None:
        try:
            text = (self.root / "pinned").read_text("utf-8-sig", errors="replace").strip()
        except FileNotFoundError:
            return None
        if not _NUMBER.fullmatch(text):
            raise UserError(f"The file 'pinned' holds {text[:40]!r}, not a version number. Pin again, or unpin.")
        return int(text)

    def pin(self, version: int) -> None:
        if version not in self.versions():
            raise UserError(f"There is no version {version}. The store has: {self.versions() or 'none'}.")
        try:
            verify(self.path(version))
        except BadVersionError as error:
            raise BadVersionError(f"Version {version} cannot be pinned. {error}") from error
        write_atomically(self.root / "pinned", f"{version}\n".encode())

    def unpin(self) -> None:
        (self.root / "pinned").unlink(missing_ok=True)

    def live(self) -> tuple[int, Manifest] | None:
        """What a service would serve, as far as checksums tell: the pinned version, or else the newest whole one."""
        pinned = self.pinned()
        for version in [*([pinned] if pinned else []), *reversed(self.versions())]:
            try:
                return version, verify(self.path(version))
            except BadVersionError:
                continue
        return None

    def publish(self, source: Path) -> int:
        """Copy a version in under the next number. It appears whole or not at all."""
        version = self._publish(source, only_first=False)
        assert version is not None
        return version

    def publish_first(self, source: Path) -> bool:
        """Publish as version 1, unless the store has gained a version meanwhile."""
        return self._publish(source, only_first=True) is not None

    def announce(self, version: int) -> str:
        """What to tell the user about a version that was just published."""
        message = f"Published version {version}: {self.path(version)}"
        if (self.root / "pinned").exists():
            message += "\nThe store is pinned, so it will not go live until you run `python -m model.store unpin`."
        return message

    def remove(self, version: int) -> None:
        hidden = scratch_name(self.path(version))
        self.path(version).rename(hidden)  # so that no service sees it half deleted
        if hidden.is_dir() and not hidden.is_symlink():
            shutil.rmtree(hidden)
        else:
            hidden.unlink()

    def _publish(self, source: Path, only_first: bool) -> int | None:
        staged = scratch_name(self.path(0))
        try:
            for name in [*verify(source).files, MANIFEST]:
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, staged / name)
                sync(staged / name)
            # Other users read the store, and those who may write to it may also prune it.
            shared = self.root.stat().st_mode & 0o022
            for path in [staged, *staged.rglob("*")]:
                path.chmod((0o755 | shared) if path.is_dir() else 0o644)
            return self._claim_number(staged, only_first)
        except OSError as error:
            raise UserError(f"Cannot publish to {self.root}: {error.strerror}. The store is unchanged.") from error
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def _claim_number(self, staged: Path, only_first: bool) -> int | None:
        while True:
            version = max(self.versions(), default=0) + 1
            if only_first and version > 1:
                return None
            try:
                staged.rename(self.path(version))
            except OSError as error:
                if not staged.exists() and self.path(version).exists():
                    return version  # NFS can report a failure after a rename that worked
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
            else:
                return version


def open_store(location: str | Path, name: str | None = None) -> Store:
    """One model's versions in the store at `location`. Without a name, the model at the top."""
    if name is None or name == DEFAULT_NAME:
        return Store(Path(location))
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,62}", name):
        raise UserError(f"{name[:80]!r} is not a model's name. Use a-z, 0-9, - and _, and start with a letter.")
    return Store(Path(location) / name, name)
