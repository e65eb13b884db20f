"""The file that says that the boxes in its folder are a model's: all of them, or those of the files that it lists."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from model.files import write_atomically

UNREVIEWED = "UNREVIEWED"
# The header of `predict`'s CSV. It is the table's own mark, since a table that was printed has no folder.
TABLE_COLUMNS = ("filename", "width", "height", "class", "score", "xmin", "ymin", "xmax", "ymax", "frame", "time")

_NOTICE = (
    "The boxes that `rcnn-serve predict` wrote here are model-labelled, and nobody has reviewed them.\n"
    "Correct them in a labelling tool, and train on what it exports. If they are right, delete this file.\n\n"
)
_START_BYTES = 1 << 20
_ENTRY = re.compile(r"^([0-9a-f]{16})  (.+?)\r?$", re.MULTILINE)


def fingerprint(labels: bytes) -> str:
    """Of the coordinates alone, so that renaming a class or changing the line ends does not count as a review."""
    return hashlib.sha256(b" ".join(sorted(re.findall(rb"\d+\.\d+", labels)) or labels.split())).hexdigest()[:16]


def _fingerprint_of(file: Path) -> str:
    """A camera's lines grow without end, so only their start is read. No reader needs more: JSON lines are no dataset,
    and a table is known by its header."""
    with file.open("rb") as content:
        return fingerprint(content.read(_START_BYTES if file.suffix in (".jsonl", ".csv") else -1))


def listed_in(marker: Path) -> dict[str, str]:
    """Each label file's fingerprint, by its path from the marker's folder. Empty if the marker covers every file."""
    return {name: value for value, name in _ENTRY.findall(marker.read_text("utf-8", "replace"))}


def is_listed(file: Path) -> bool:
    """Whether a marker beside it lists it, with the boxes that it has now."""
    marker = file.with_name(UNREVIEWED)
    return marker.is_file() and listed_in(marker).get(file.name) == _fingerprint_of(file)


@contextlib.contextmanager
def marking(folder: Path) -> Iterator[set[str]]:
    """Add each label file to the set. Until the list is written, as after a crash, the whole folder is marked."""
    marker, names = folder / UNREVIEWED, set[str]()
    listed = listed_in(marker) if marker.is_file() else {}
    if os.path.lexists(marker) and not listed:
        yield names
        return
    write_atomically(marker, _NOTICE.encode())
    try:
        yield names
    finally:
        with contextlib.suppress(OSError):  # a full disk
            listed |= {name: _fingerprint_of(folder / name) for name in names if (folder / name).exists()}
            lines = (f"{value}  {name}\n" for name, value in sorted(listed.items()))
            write_atomically(marker, "".join([_NOTICE, *lines]).encode())
