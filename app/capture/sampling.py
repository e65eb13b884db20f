"""Which images are worth a label, and which of them wait to be saved."""

import bisect
import threading
from typing import NamedTuple

import numpy as np

from model.imaging.detections import Detections
from model.store.manifest import Description

DOUBT = 0.2  # a score this far from its threshold is no longer in doubt
MAX_WAITING = 8
MAX_WAITING_BYTES = 32 << 20


class Candidate(NamedTuple):
    data: bytes
    found: Detections  # at every score
    model: str
    version: int
    description: Description
    uncertainty: float
    disagreement: float
    time: float


def margins(found: Detections, description: Description) -> np.ndarray:
    """[D]: how far each score is above the recommended threshold of its class."""
    return np.asarray(found.scores - np.array(description.thresholds())[found.classes])


def uncertainty(found: Detections, description: Description) -> float:
    """1 if a score is right at its threshold, falling to 0 if none is near."""
    return float((1 - np.abs(margins(found, description)) / DOUBT).max(initial=0))


def weight(candidate: Candidate) -> float:
    """1 for an ordinary image, up to 10 for an uncertain one, and 10 to 20 more if a shadow disagrees."""
    return 1 + 9 * candidate.uncertainty + (10 + 10 * candidate.disagreement if candidate.disagreement else 0)


class Backlog:
    """The images that wait, lowest rank first. Past its limits it drops the last, and never blocks."""

    def __init__(self) -> None:
        self._ranked: list[tuple[float, Candidate]] = []
        self._changed = threading.Condition()
        self.closed = threading.Event()

    def put(self, rank: float, candidate: Candidate) -> int:
        """Returns how many were dropped."""
        with self._changed:
            if self.closed.is_set():
                return 1
            bisect.insort(self._ranked, (rank, candidate), key=lambda pair: pair[0])
            before = len(self._ranked)
            del self._ranked[MAX_WAITING:]
            while sum(len(each.data) for _, each in self._ranked) > MAX_WAITING_BYTES:
                self._ranked.pop()
            self._changed.notify()
            return before - len(self._ranked)

    def take(self) -> Candidate | None:
        """Waits for one. None once it is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._ranked or self.closed.is_set())
            return self._ranked.pop(0)[1] if self._ranked else None

    def close(self) -> None:
        with self._changed:
            self.closed.set()
            self._changed.notify()
