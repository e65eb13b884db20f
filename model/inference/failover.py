"""A loaded version, and how its spare takes over while the card is full or failing."""

import textwrap
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from model.config import Shape
from model.errors import UserError
from model.imaging.detections import Detections
from model.inference.backend import Backend, Outlined, Pick
from model.inference.devices import is_out_of_memory

T = TypeVar("T")

REST_SECONDS = 60  # before what has failed is tried again. TensorFlow waits ten for memory each time


@dataclass(frozen=True)
class Loaded:
    backend: Backend
    name: str  # "tensorflow" or "onnx"
    precision: str
    gpu: str | None  # its name
    reason: str  # why this runtime and precision, as a sentence
    spare: "Callable[[str], Loaded] | None" = None  # loads the next best way to run it, and is told why


def describe(error: Exception) -> str:
    """As a sentence."""
    if is_out_of_memory(error):
        return "It ran out of memory."
    text = (
        str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {textwrap.shorten(str(error), 300)}"
    )
    return f"{text.rstrip('.')}."


class Failover:
    """A backend. A batch that the spare fails on too is at fault itself, and changes nothing."""

    def __init__(self, loaded: Loaded, clock: Callable[[], float] = time.monotonic) -> None:
        self._first, self._clock = loaded, clock
        self._spare: Failover | None = None
        self._rests_until: float | None = None  # set for as long as the spare is the one that answers
        self._loading = threading.Lock()

    @property
    def current(self) -> Loaded:
        """What answered last."""
        return self._spare.current if self._spare and self._rests_until is not None else self._first

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        return self._ask(lambda backend: backend(pixels, sizes))

    def with_masks(self, pixels: np.ndarray, sizes: Sequence[Shape], pick: Pick) -> list[Outlined]:
        return self._ask(lambda backend: backend.with_masks(pixels, sizes, pick))

    def _ask(self, call: Callable[[Backend], T]) -> T:
        if self._spare and (until := self._rests_until) is not None and self._clock() < until:
            return call(self._spare)
        try:
            found, self._rests_until = call(self._first.backend), None
        except Exception as error:
            if not self._first.spare:
                raise
            with self._loading:
                self._spare = self._spare or Failover(self._first.spare(describe(error)), self._clock)
            found, self._rests_until = call(self._spare), self._clock() + REST_SECONDS
        return found
