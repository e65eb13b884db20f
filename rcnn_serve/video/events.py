"""What lines and zones report."""

from datetime import datetime
from typing import NamedTuple


class Crossing(NamedTuple):
    line: str
    direction: str  # "in" or "out"
    label: str
    track: int
    frame: int  # the first in which it was seen on the other side
    time: float
    clock: datetime | None


class Visit(NamedTuple):
    """One stay of a track in a zone."""

    zone: str
    label: str
    track: int
    start: float  # seconds from the first frame
    end: float
    seconds: float
    outcome: str  # "left", "lost" from sight while inside, or "ongoing"
    start_clock: datetime | None
    end_clock: datetime | None
