"""One run owns `predict`'s folder at a time, and removes a file only if that is known to be as a run left it."""

import contextlib
import fcntl
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from model.errors import UserError
from model.outputs import guard
from model.outputs.own_files import RECORD, OwnFile, recorded_in


class OutputFolder(NamedTuple):
    folder: Path
    entries: Sequence[str]  # the files and folders that the run makes in it
    inputs: Sequence[str]
    overwrite: bool

    def check(self) -> None:
        """Refuses now what `owned` would refuse, and changes nothing."""
        if os.path.isfile(self.folder / RECORD):
            with self._locked("rb", fcntl.LOCK_SH):
                pass
        self._replaced()

    @contextlib.contextmanager
    def owned(self) -> Iterator[io.FileIO]:
        """Removes what `overwrite` replaces, and gives the folder's record to append to."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._locked("ab", fcntl.LOCK_EX) as record:
            for path, own in self._replaced():
                if own:
                    _require_unchanged(path, own)  # once more: removing thousands of files takes a while
                    path.unlink()
                elif not any(path.iterdir()):
                    path.rmdir()
            if self.overwrite:
                record.truncate(0)
            yield record

    @contextlib.contextmanager
    def _locked(self, mode: str, how: int) -> Iterator[io.FileIO]:
        """The system lets the lock go when its process ends, in whatever way."""
        with io.FileIO(self.folder / RECORD, mode) as record:
            try:
                fcntl.flock(record, how | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(
                    f"Another run is still writing into {self.folder}. Nothing was changed. "
                    "Wait for it, or name another folder."
                ) from None
            yield record

    def _replaced(self) -> list[tuple[Path, OwnFile | None]]:
        """All that earlier runs wrote, whatever their flags, and after each folder's files that folder, with None."""
        recorded = recorded_in(self.folder) if self.overwrite else {}
        earlier = {name.partition("/")[0] for name in recorded if os.path.lexists(self.folder / name)} - {"", ".", ".."}
        entries = [*self.entries, *sorted(earlier.difference(self.entries))]
        replaced: list[tuple[Path, OwnFile | None]] = []
        for entry in guard.claim(self.folder, entries, overwrite=self.overwrite, inputs=self.inputs):
            for path in sorted([entry, *(entry.rglob("*") if _is_folder(entry) else ())], reverse=True):
                own = recorded.get(path.relative_to(self.folder).as_posix())
                if _is_folder(path):
                    replaced.append((path, None))
                elif own or entry.name in self.entries:  # elsewhere, the user's files are not in the way
                    _require_unchanged(path, own)
                    replaced.append((path, own))
        return replaced


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _require_unchanged(path: Path, own: OwnFile | None) -> None:
    if own and own.is_unchanged(path):
        return
    is_unfinished = own and own.size is None
    why = "may have been changed, since its run did not finish it" if is_unfinished else "is not as `predict` wrote it"
    raise UserError(f"{path} {why}, so --overwrite leaves it. Move it away, or name another folder.")
