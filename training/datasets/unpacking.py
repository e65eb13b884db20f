"""Zips and embedded images, written once into the user's cache so that every sample is a file."""

import functools
import hashlib
import lzma
import posixpath
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from model.files import require_writable, scratch_folder, write_atomically
from model.runtime import cache_folder
from training.datasets.folder import Folder
from training.datasets.records import DatasetError

_ALWAYS_ALLOWED = 256 * 2**20  # bytes
_MAX_EXPANSION = 50  # photos hardly shrink, and labels about tenfold
_MAX_FILES = 2_000_000


def _cached(identity: object) -> Path:
    return cache_folder() / "datasets" / hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]


def unzip(path: Path, encoding: str | None) -> Path:
    try:
        with _open(path, encoding) as archive:
            members = _members(archive, path)
            root = _cached([(member.filename, member.CRC, member.file_size) for member in members])
            if not root.is_dir():
                _extract(archive, members, path, root)
            return root
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError, OSError) as error:
        raise DatasetError(f"{path} cannot be unpacked ({error}). Copy it again, or unpack it yourself.") from error


def _open(path: Path, encoding: str | None) -> zipfile.ZipFile:
    """macOS writes names in UTF-8 without saying so, and Windows writes them in its own code page."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path, metadata_encoding=encoding)


def _members(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    listed = archive.infolist()
    # zipfile never yields more than a member's stated size, so the sum is a true bound.
    size, limit = sum(m.file_size for m in listed), max(_ALWAYS_ALLOWED, _MAX_EXPANSION * path.stat().st_size)
    if size > limit or len(listed) > _MAX_FILES:
        raise DatasetError(
            f"{path} would expand to {size / 2**20:,.0f} MiB in {len(listed):,} files, past the limit of "
            f"{limit / 2**20:,.0f} MiB and {_MAX_FILES:,} files. If you trust it, unpack it and pass the folder."
        )
    files = [member for member in listed if not member.filename.endswith(("/", "\\"))]
    for member in files:
        member.filename = name = posixpath.normpath(member.filename.replace("\\", "/"))
        if name.startswith("/") or name.split("/")[0] == ".." or name[1:3] == ":/":
            raise DatasetError(f"{path} holds {name!r}, which would be written outside its folder.")
    return [member for member in files if "__MACOSX" not in member.filename.split("/")]


def _extract(archive: zipfile.ZipFile, members: list[zipfile.ZipInfo], path: Path, root: Path) -> None:
    require_writable(root.parent, "the cache", "XDG_CACHE_HOME")
    with scratch_folder(root.parent) as scratch:
        size, free = sum(member.file_size for member in members), shutil.disk_usage(scratch).free
        if size > free:
            raise DatasetError(
                f"{path} needs {size / 2**20:,.0f} MiB in {root.parent}, which has {free / 2**20:,.0f}. "
                "Free some space, or set XDG_CACHE_HOME."
            )
        archive.extractall(scratch, members)  # a link becomes a plain file, so nothing is written through one
        try:
            scratch.rename(root)
        except OSError:
            if not root.is_dir():  # otherwise another worker was faster
                raise


class Extracted:
    """The images that some label files hold."""

    def __init__(self, folder: Folder, files: list[str]) -> None:
        self._source, self._files = folder.root.resolve(), files
        self._digests: dict[str, bytes] = {}

    @functools.cached_property
    def root(self) -> Path:
        states = ((file, (self._source / file).stat()) for file in self._files)
        return _cached([self._source, *((file, state.st_size, state.st_mtime_ns) for file, state in states)])

    def add(self, written: str, data: bytes) -> str:
        """The image's name under `root`: as written, unless that is unsafe or another picture has it."""
        parts = written.replace("\\", "/").replace("\0", "").split("/")
        name = "/".join(part[-60:] if len(part.encode()) > 250 else part for part in parts if part.strip(". "))
        digest = hashlib.sha256(data).digest()
        if not name or self._digests.setdefault(name.casefold(), digest) != digest:
            name = f"{digest.hex()[:12]}/{posixpath.basename(name) or 'image'}"
        path = self.root / name
        if not path.is_file() or path.stat().st_size != len(data):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data, durable=False)
        return name

    def link_to(self, images: Iterable[str]) -> None:
        """So that `root` also holds the dataset's loose images."""
        for image in images:
            if not (link := self.root / image).is_symlink() and not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self._source / image)
