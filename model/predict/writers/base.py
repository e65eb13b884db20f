"""What every writer does, and what those that print share."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from model.predict.destination import Destination


class Writer(ABC):
    """It keeps no prediction in memory. After `close` its output is whole, even if the run was cut short."""

    entries: ClassVar[tuple[str, ...]]  # the files and folders that it makes in `--out`

    @abstractmethod
    def __init__(self, out: Destination | None, classes: Sequence[str]) -> None: ...

    @abstractmethod
    def write(self, source: Input, prediction: Prediction) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class PrintingWriter(Writer):
    """Prints its lines, and with `--out` saves them too."""

    encoding: ClassVar[str] = "utf-8"

    def __init__(self, out: Destination | None, classes: Sequence[str]) -> None:
        path = out.folder / self.entries[0] if out else None
        self._file = path.open("x", encoding=self.encoding, errors="backslashreplace", newline="") if path else None

    def emit(self, text: str) -> None:
        for stream in filter(None, [self._file, sys.stdout]):
            stream.write(text)
            stream.flush()

    def close(self) -> None:
        if self._file:
            self._file.close()
