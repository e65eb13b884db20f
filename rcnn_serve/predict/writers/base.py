"""What every writer does, and what those that print share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from model.errors import UserError
from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from rcnn_serve.predict.destination import Destination


class PrintingError(UserError):
    """Standard output takes no more."""


@dataclass(frozen=True)
class Job:
    """What a writer needs to know before the first result."""

    classes: Sequence[str]
    has_tracks: bool = False
    has_clock: bool = False
    prints: bool = True
    wanted: Sequence[int] | None = None  # the positions of the classes that are searched for, unless all are
    has_masks: bool = False


class Writer(ABC):
    """It keeps no prediction in memory. Once `out` is closed its output is whole, even if the run was cut short."""

    entries: ClassVar[tuple[str, ...]]  # the files and folders that it makes in `--out`
    writes_masks: ClassVar[bool] = True

    @abstractmethod
    def __init__(self, out: Destination | None, job: Job) -> None: ...

    @abstractmethod
    def write(self, source: Input, prediction: Prediction) -> None: ...

    def close(self) -> None:  # noqa: B027
        """For what `out` does not close."""


class PrintingWriter(Writer):
    """Prints its lines, and with `--out` saves them too."""

    head: ClassVar[bytes] = b""

    def __init__(self, out: Destination | None, job: Job) -> None:
        self._file = out.grow(self.entries[0], self.head, labels=True) if out else None
        self._prints = job.prints

    def emit(self, text: str) -> None:
        if self._file:
            self._file.append(text.encode(errors="backslashreplace"))
        if not self._prints:
            return
        try:
            print(text, end="", flush=True)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise PrintingError(f"Standard output cannot be written: {error.strerror}. It is cut short.") from error
