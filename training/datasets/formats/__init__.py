"""One reader for each label format. A module here is found by its name, which is also its `--format`."""

import importlib
import pkgutil
from collections.abc import Iterator
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    from training.datasets.folder import Folder
    from training.datasets.records import Entry, Findings

# What datasets are converted to for training. A labelling tool's own files often stay beside them.
PREFERRED = ("voc", "coco", "yolo", "csv")


class Reader(Protocol):
    TITLE: str
    SUFFIXES: tuple[str, ...]

    def read(self, folder: "Folder", findings: "Findings") -> Iterator["Entry"]: ...


def names() -> list[str]:
    found = {module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if not module.ispkg}
    return [*PREFERRED, *sorted(found.difference(PREFERRED))]


def reader(name: str) -> Reader:
    return cast(Reader, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
