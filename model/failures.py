"""How a child process tells its parent why it failed: as data, in a file that the parent names."""

import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple, Self

_VARIABLE = "RCNN_SERVE_FAILURE_FILE"


class Failure(NamedTuple):
    message: str
    kind: str  # the name of the exception's class


class FailureFile:
    """The parent's side. Start the child with `environment` added to its own."""

    def __enter__(self) -> Self:
        self._file = tempfile.NamedTemporaryFile(prefix="failure-")
        self.environment = {_VARIABLE: self._file.name}
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self) -> Failure | None:
        """None if the child reported nothing: it succeeded, or it crashed."""
        try:
            return Failure(**json.loads(Path(self._file.name).read_bytes()))
        except ValueError:
            return None


def report(error: BaseException) -> None:
    """The child's side. It does nothing if no parent has asked."""
    if path := os.environ.get(_VARIABLE):
        Path(path).write_text(json.dumps(Failure(str(error), type(error).__name__)._asdict()))
