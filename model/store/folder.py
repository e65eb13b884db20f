"""A store in a folder, where a version appears and goes by one rename."""

import errno
import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from model.files import SCRATCH_PREFIX, require_writable, scratch_name, sync, write_atomically
from model.store.manifest import MANIFEST, SELF_TEST_IMAGE, Manifest, read_manifest, verify
from model.store.storage import ABANDONED_AFTER_SECONDS, LAST_VERSION, NUMBER, Approval, StoreError

_SIGNS_OF_A_VERSION = {MANIFEST, SELF_TEST_IMAGE, "saved_model.pb", "variables", "model.onnx"}


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self._root = root

    def address(self, path: str) -> Path:
        return self._root / path

    def exists(self) -> bool:
        return self._root.is_dir()

    def is_empty(self) -> bool:
        names = {entry.name for entry in _entries(self._root) if not entry.name.startswith(".")}
        return self.exists() and names <= {LAST_VERSION, "lost+found"}  # a new volume comes with the latter

    def require_writable(self, model: str) -> None:
        require_writable(self.address(model), "the store", "--store")

    def refresh(self) -> None:
        """Nothing is remembered."""

    def folders(self) -> list[str]:
        return [entry.name for entry in _entries(self._root) if entry.is_dir()]

    def read(self, path: str) -> bytes | None:
        try:
            return self.address(path).read_bytes()
        except FileNotFoundError:
            return None

    def write(self, path: str, content: bytes) -> None:
        write_atomically(self.address(path), content)

    def delete(self, path: str) -> None:
        self.address(path).unlink(missing_ok=True)

    def versions(self, model: str) -> list[int]:
        return sorted(int(entry.name) for entry in _entries(self.address(model)) if _is_version(entry))

    def files(self, model: str, version: int) -> list[str]:
        folder = self._folder(model, version)
        return [Path(top, name).relative_to(folder).as_posix() for top, _, names in os.walk(folder) for name in names]

    def stamp(self, model: str, version: int) -> str:
        try:
            paths = sorted(self._folder(model, version).rglob("*"))
            facts = [(path.name, (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in paths]
        except OSError:  # a file vanished in mid-copy
            facts = []
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def manifest(self, model: str, version: int) -> Manifest:
        return read_manifest(self._folder(model, version))

    def inspect(self, model: str, version: int) -> Manifest:
        return verify(self._folder(model, version))

    def hold(self, model: str, version: int) -> AbstractContextManager[Path]:
        return nullcontext(self._folder(model, version))

    def publish(
        self, model: str, source: Path, files: list[str], above: int, only_first: bool, approve: Approval | None
    ) -> int | None:
        home = self.address(model)
        staged = scratch_name(self._folder(model, 0))
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            if not home.exists():
                home.mkdir(exist_ok=True)
                home.chmod(self._root.stat().st_mode & 0o7777 | 0o755)
            for name in [*files, MANIFEST]:
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, staged / name)
                sync(staged / name)
            # Other users read the store, and those who may write to it may also prune it.
            shared = home.stat().st_mode & 0o022
            for path in [staged, *staged.rglob("*")]:
                path.chmod((0o755 | shared) if path.is_dir() else 0o644)
            return self._claim_number(model, staged, above, only_first, approve)
        except OSError as error:
            raise StoreError(f"Cannot publish to {home}: {error.strerror}. The store is unchanged.") from error
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def remove(self, model: str, version: int, is_needed: Callable[[], bool]) -> bool:
        folder, goes = self._folder(model, version), False
        try:
            hidden = folder.rename(scratch_name(folder))  # so that no service sees it half deleted
        except FileNotFoundError:
            return False
        try:
            goes = not is_needed()
        finally:
            if not goes:
                hidden.rename(folder)
        if goes:
            _delete(hidden)
        return goes

    def sweep(self, model: str) -> int:
        swept = 0
        for path in list(self.address(model).glob(f"{SCRATCH_PREFIX}*")):
            with suppress(FileNotFoundError):  # another process has removed it
                if time.time() - path.lstat().st_ctime > ABANDONED_AFTER_SECONDS:
                    _delete(path.rename(scratch_name(path)))  # of two that sweep, only one gets it
                    swept += 1
        return swept

    def _folder(self, model: str, version: int) -> Path:
        return self.address(f"{model}{version}")

    def _claim_number(
        self, model: str, staged: Path, above: int, only_first: bool, approve: Approval | None
    ) -> int | None:
        """A version that appears after the listing has taken the number, so the rename fails and all is asked again."""
        while True:
            versions = self.versions(model)
            if only_first and versions:
                return None
            if approve:
                approve()
            version = max([above, *versions]) + 1
            try:
                staged.rename(self._folder(model, version))
            except OSError as error:
                if not staged.exists() and self._folder(model, version).exists():
                    return version  # NFS can report a failure after a rename that worked
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                    raise
                above = version  # what has that name may be no version
            else:
                return version


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []


def _is_version(entry: Path) -> bool:
    """A damaged or half-copied one is, and so is an empty folder. A folder of other things, such as 2024/, is not."""
    if not NUMBER.fullmatch(entry.name):
        return False
    try:
        names = {path.name for path in entry.iterdir()}
    except NotADirectoryError:
        return False
    except OSError:
        return os.path.lexists(entry)
    return not names or not names.isdisjoint(_SIGNS_OF_A_VERSION)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
