"""Files that grow image by image and are valid after each, so that a kill or a full disk leaves them whole."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from model.files import scratch_name
from model.outputs.own_files import FileState


class GrowingFile:
    """A head, all that has been appended, and a tail."""

    def __init__(self, path: Path, head: bytes = b"", tail: bytes = b"") -> None:
        self._path, self._tail = path, tail
        self._file = path.open("x+b", buffering=0)
        try:
            self._write(0, head + tail)
        except BaseException:
            self._file.close()
            path.unlink()
            raise
        self.state: FileState | None = self._state_now()  # as we left it; None once another program has written to it

    def append(self, content: bytes) -> None:
        """All or nothing."""
        with self._changing():
            size = self._state_now().size
            end = size - len(self._tail)
            try:
                if self._tail:  # the room comes first: the tail is overwritten only if it fits again
                    self._write(size, b" " * len(content))
                self._write(end, content + self._tail)
            except BaseException:
                self._file.truncate(size)
                self._write(end, self._tail)
                raise

    def close(self) -> None:
        self._file.close()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Lines can follow whatever another program has saved. What goes before a tail would destroy it."""
        is_ours = self.state == self._state_now()
        if self._tail and not (is_ours and self.state == FileState.of(self._path.lstat())):
            raise OSError(errno.EBUSY, f"another program has changed {self._path.name}")
        try:
            yield
        finally:
            self.state = self._state_now() if is_ours else None

    def _state_now(self) -> FileState:
        return FileState.of(os.fstat(self._file.fileno()))

    def _write(self, position: int, content: bytes) -> None:
        self._file.seek(position)
        while content:
            content = content[self._file.write(content) :]


class TwoListFile(GrowingFile):
    """JSON in which two lists grow. The first fills a gap of spaces, which doubles when it is used up."""

    def __init__(self, path: Path, head: bytes, middle: bytes, tail: bytes) -> None:
        super().__init__(path, head + middle, tail)
        self._gap_start = self._gap_end = len(head)

    def append_to_both(self, first: bytes, second: bytes) -> None:
        """All or nothing. `first` is written first, so `second` may refer to it."""
        if self._gap_start + len(first) > self._gap_end:
            self._resize_gap(self._gap_start + len(first))
        with self._changing():
            self._write(self._gap_start, first)
        try:
            self.append(second)
        except BaseException:
            with self._changing():
                self._write(self._gap_start, b" " * len(first))
            raise
        self._gap_start += len(first)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # it is valid with its gap too
            self._resize_gap(0)
        super().close()

    def _resize_gap(self, size: int) -> None:
        scratch = scratch_name(self._path)
        with self._changing():
            try:
                with scratch.open("xb") as copy:
                    copy.write(os.pread(self._file.fileno(), self._gap_start, 0) + b" " * size)
                    self._file.seek(self._gap_end)
                    shutil.copyfileobj(self._file, copy)
                scratch.replace(self._path)
            finally:
                scratch.unlink(missing_ok=True)
            self._file.close()
            self._file, self._gap_end = self._path.open("r+b", buffering=0), self._gap_start + size
