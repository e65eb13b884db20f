"""The folder that `--out` names: what may be made in it, and under which names."""

import contextlib
import errno
import itertools
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from model.files import write_atomically
from model.imaging.inputs import Input
from model.outputs import own_files, unreviewed
from model.outputs.own_files import FileState
from model.outputs.ownership import OutputFolder
from rcnn_serve.predict.growing_file import GrowingFile
from rcnn_serve.video.frame import Frame

_NAME_BYTES = 200  # a file system allows 255
_UNSAFE = frozenset('\\/:*?"<>|#')  # on Windows, or in a list of images

_File = TypeVar("_File", bound=GrowingFile)


class Destination:
    """Every file is made through it, so that each is recorded as ours, and each label file as a model's."""

    def __init__(
        self, folder: Path, files: Sequence[str], entries: Sequence[str], overwrite: bool, by_name: bool = False
    ) -> None:
        """`files` will be read, and `entries` made in `folder`. Nothing changes before `opened`.

        `by_name` is for cameras, whose names are no paths even where a file stands in for one.
        """
        self.folder = folder
        folders = [] if by_name else list({os.path.dirname(os.path.abspath(path)) for path in files})
        self._root = os.path.commonpath(folders) if folders else None
        self._stems: dict[str, str] = {}
        self._taken = {"classes", "labels"}  # as .txt files, YOLO readers take these for the list of classes
        self._numbered = "", 0, ""  # the latest page or frame, which each writer asks for
        self._recent: list[Path] = []
        self._output = OutputFolder(folder, entries, files, overwrite)
        self._output.check()

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """The folder is this run's alone until the block ends."""
        with contextlib.ExitStack() as self._open:
            self._record = self._open.enter_context(self._output.owned())
            self._labels = self._open.enter_context(unreviewed.marking(self.folder))
            self._record.write(b"\n")  # a full disk may have cut the last line
            yield

    @contextlib.contextmanager
    def one_image(self) -> Iterator[None]:
        """If it fails, the files that were saved for it go."""
        self._recent = []
        try:
            yield
        except BaseException:
            for file in self._recent:
                file.unlink(missing_ok=True)
            raise

    def save(self, name: str, content: bytes, *, labels: bool = False) -> Path:
        """The whole file or none."""
        path = self._place(name, labels)
        self._recent.append(path)
        try:
            write_atomically(path, content, durable=False)
            self._note(name, FileState.of(path.stat()))
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return path

    def grow(self, name: str, head: bytes = b"", tail: bytes = b"", *, labels: bool = False) -> GrowingFile:
        """It is closed with the folder."""
        return self.keep_open(name, lambda path: GrowingFile(path, head, tail), labels=labels)

    def keep_open(self, name: str, create: Callable[[Path], _File], *, labels: bool = False) -> _File:
        """As `grow`, for any kind of growing file."""

        def finish() -> None:
            file.close()
            with contextlib.suppress(OSError):  # the disk is full
                self._note(name, file.state)

        path = self._place(name, labels)
        self._note(name, None)
        file = create(path)
        self._open.callback(finish)
        return file

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """The path for a file that a library writes bit by bit, and has finished when the block ends."""
        path = self._place(name, labels=False)
        self._note(name, None)
        try:
            yield path
        finally:
            with contextlib.suppress(OSError):  # the disk is full, or the file was given up
                self._note(name, FileState.of(path.stat()))

    def _place(self, name: str, labels: bool) -> Path:
        path = self.folder / name
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, f"another program has made {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if labels:
            self._labels.add(name)
        return path

    def _note(self, name: str, finished: FileState | None) -> None:
        line = own_files.record_line(name, finished)
        while line:
            line = line[self._record.write(line) :]

    def image_stem(self, source: Input) -> str:
        """As `stem`, with the number of a page or a frame."""
        stem, number = self.stem(source.name), source.number if isinstance(source, Frame) else source.page
        if number is not None and self._numbered[:2] != (stem, number):
            name = f"{stem}_{number:06d}"  # a camera's cannot clash, and would fill the memory if they were kept
            self._numbered = stem, number, name if self._root is None else unique_name(name, self._taken)
        return stem if number is None else self._numbered[2]

    def stem(self, path: str) -> str:
        """A file name without a suffix, for this source alone: a/1.jpg beside b/1.jpg becomes a_1."""
        if path not in self._stems:
            if self._root is None:  # a camera's host and path
                self._stems[path] = unique_name(safe_name(path.split("://")[-1].partition("?")[0]), self._taken)
            else:
                self._stems[path] = unique_name(
                    safe_name(os.path.splitext(os.path.relpath(path, self._root))[0]), self._taken
                )
        return self._stems[path]


def safe_name(text: str) -> str:
    words = unicodedata.normalize("NFC", text).split()
    safe = "".join(c if c.isprintable() and c not in _UNSAFE else "_" for c in " ".join(words))
    return safe.encode()[-_NAME_BYTES:].decode(errors="ignore").lstrip(".~ ") or "_"


def unique_name(stem: str, taken: set[str]) -> str:
    """It is added to `taken`. Letter case does not count: on macOS and Windows it does not tell files apart."""
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    free = next(candidate for candidate in candidates if candidate.casefold() not in taken)
    taken.add(free.casefold())
    return free
