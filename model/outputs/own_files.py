"""Which files this product made, so that they are not read as the user's. Each output lists its own."""

import contextlib
import enum
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

RECORD = ".rcnn-serve-files"  # in `predict`'s folder: a JSON line for each file, of which the last counts
SHEETS_INDEX = "contact-sheets.json"
DRAWN, CROPS = "drawn", "crops"


class Made(enum.Enum):
    PREDICTIONS = "the output of `predict`"
    DRAWINGS = "drawings by `predict`"
    CROPS = "crops by `predict`"
    SHEETS = "contact sheets"
    RUN = "a training run"
    VERSION = "a model version"


class FileState(NamedTuple):
    size: int
    modified: int  # nanoseconds

    @staticmethod
    def of(status: os.stat_result) -> "FileState":
        return FileState(status.st_size, status.st_mtime_ns)


class OwnFile(NamedTuple):
    kind: Made
    folder: str  # the output's, absolute
    size: int | None = None  # when it was finished
    modified: int | None = None

    def is_unchanged(self, path: Path) -> bool:
        """Of a file that was never finished, nobody can tell."""
        return (self.size, self.modified) == FileState.of(path.lstat())


def record_line(name: str, finished: FileState | None) -> bytes:
    return json.dumps({"format": 1, "name": name, **(finished._asdict() if finished else {})}).encode() + b"\n"


def recorded_in(folder: str | Path) -> dict[str, OwnFile]:
    """What `predict` wrote into this folder, by its path from there."""
    folder, recorded = os.path.abspath(folder), {}
    for entry in map(_object, _read(folder, RECORD).splitlines()):
        if isinstance(name := entry.get("name"), str):
            kind = {DRAWN: Made.DRAWINGS, CROPS: Made.CROPS}.get(name.partition("/")[0], Made.PREDICTIONS)
            recorded[name] = OwnFile(kind, folder, entry.get("size"), entry.get("modified"))
    return recorded


class OwnFiles:
    """It reads each folder's lists once."""

    def __init__(self) -> None:
        self._lists: dict[str, list[dict[str, OwnFile]]] = {}

    def find(self, path: str | Path) -> OwnFile | None:
        """A file of another size is the user's. Its time does not count, since a copy has a new one."""
        path = os.path.abspath(path)
        for listed in self._lists_for(os.path.dirname(path)):
            with contextlib.suppress(OSError):
                if (own := listed.get(path)) and own.size in (None, os.path.getsize(path)):
                    return own
        return None

    def _lists_for(self, folder: str) -> list[dict[str, OwnFile]]:
        if folder not in self._lists:
            above = os.path.dirname(folder)
            here = {os.path.join(folder, name): own for name, own in _listed_in(folder)}
            self._lists[folder] = [*([here] if here else []), *(self._lists_for(above) if above != folder else [])]
        return self._lists[folder]


def _listed_in(folder: str) -> Iterator[tuple[str, OwnFile]]:
    yield from recorded_in(folder).items()
    run, manifest, index = (_object(_read(folder, name)) for name in ("run.json", "manifest.json", SHEETS_INDEX))
    names = {}
    if run.keys() >= {"format", "data", "classes", "preset"}:
        names[Made.RUN] = ["run.json", "metrics.csv"]
    if run == {"format": 1, "command": "predict"}:  # drawings from before there was a record
        names[Made.DRAWINGS] = os.listdir(folder)
    if "self_test" in manifest and isinstance(manifest.get("files"), dict):
        names[Made.VERSION] = ["manifest.json", *manifest["files"]]
    if "format" in index and isinstance(index.get("sheets"), dict):
        names[Made.SHEETS] = [SHEETS_INDEX, *index["sheets"]]
    yield from ((name, OwnFile(kind, folder)) for kind, listed in names.items() for name in listed)


def _read(folder: str, name: str) -> bytes:
    with contextlib.suppress(OSError):
        if os.path.isfile(path := os.path.join(folder, name)):
            return Path(path).read_bytes()
    return b""


def _object(text: bytes) -> dict[str, Any]:
    try:
        found = json.loads(text) if text else None
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
