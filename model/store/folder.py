"""A store in a folder, where a version appears and goes by one rename."""

import errno
import hashlib
import shutil
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from model.files import SCRATCH_PREFIX, scratch_name, sync, write_atomically
from model.store.manifest import MANIFEST, Manifest, read_manifest, verify
from model.store.storage import ABANDONED_AFTER_SECONDS, NUMBER, StoreError


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def address(self, path: str) -> Path:
        return self._root / path

    def exists(self) -> bool:
        return self._root.is_dir()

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
        return sorted(int(entry.name) for entry in _entries(self.address(model)) if NUMBER.fullmatch(entry.name))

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

    def publish(self, model: str, source: Path, files: list[str], only_first: bool) -> int | None:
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
            return self._claim_number(model, staged, only_first)
        except OSError as error:
            raise StoreError(f"Cannot publish to {home}: {error.strerror}. The store is unchanged.") from error
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def remove(self, model: str, version: int) -> None:
        folder = self._folder(model, version)
        _delete(folder.rename(scratch_name(folder)))  # so that no service sees it half deleted

    def sweep(self, model: str) -> int:
        scratches = self.address(model).glob(f"{SCRATCH_PREFIX}*")
        abandoned = [path for path in scratches if time.time() - path.lstat().st_ctime > ABANDONED_AFTER_SECONDS]
        for path in abandoned:
            _delete(path)
        return len(abandoned)

    def _folder(self, model: str, version: int) -> Path:
        return self.address(f"{model}{version}")

    def _claim_number(self, model: str, staged: Path, only_first: bool) -> int | None:
        while True:
            version = max(self.versions(model), default=0) + 1
            if only_first and version > 1:
                return None
            try:
                staged.rename(self._folder(model, version))
            except OSError as error:
                if not staged.exists() and self._folder(model, version).exists():
                    return version  # NFS can report a failure after a rename that worked
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
            else:
                return version


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
