"""The folder that `--out` names: what may be made in it, and under which names."""

import itertools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from model.errors import UserError

_NAME_BYTES = 200  # a file system allows 255
_UNSAFE = frozenset('\\/:*?"<>|#')  # on Windows, or in a list of images


class Destination:
    def __init__(self, folder: Path, files: Sequence[str]) -> None:
        """`files` are those that will be read."""
        self.folder = folder
        self._root = os.path.commonpath(list({os.path.dirname(os.path.abspath(path)) for path in files}))
        self._stems: dict[str, str] = {}
        self._taken = {"classes", "labels"}  # as .txt files, YOLO readers take these for the list of classes

    def reserve(self, entries: Sequence[str]) -> None:
        """Nothing is ever replaced, nor mixed with an earlier run's output."""
        if existing := [entry for entry in entries if os.path.lexists(self.folder / entry)]:
            raise UserError(
                f"{self.folder} already holds {', '.join(existing)}. Nothing was changed. Name another folder as --out."
            )
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"--out takes a folder, and {self.folder} is a file.")

    def stem(self, path: str) -> str:
        """A file name without a suffix, for this source alone: a/1.jpg beside b/1.jpg becomes a_1."""
        if path not in self._stems:
            relative = unicodedata.normalize("NFC", os.path.splitext(os.path.relpath(path, self._root))[0])
            safe = "".join(c if c.isprintable() and c not in _UNSAFE else "_" for c in " ".join(relative.split()))
            self._stems[path] = self.unique(safe.encode()[-_NAME_BYTES:].decode(errors="ignore").lstrip(".~ ") or "_")
        return self._stems[path]

    def unique(self, stem: str) -> str:
        """Letter case does not count: on macOS and Windows it does not tell files apart."""
        candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        free = next(candidate for candidate in candidates if candidate.casefold() not in self._taken)
        self._taken.add(free.casefold())
        return free
