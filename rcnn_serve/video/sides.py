"""Which side of a line, or of a zone's border, an object is on. A box that jitters or jumps does not change it."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

# In a box's size. An object that comes from afar has crossed once it is just past the border. Until it is far from the
# border again, jitter cannot take it back.
_JUST_PAST, _WELL_PAST, FAR = 0.05, 0.15, 0.3
_JUMP = 0.1  # between a box and where it was expected
# For which its boxes must have been on the other side: if it came smoothly, if it jumped there, and if it stays close.
_SMOOTH_SECONDS, _JUMP_SECONDS, _SETTLED_SECONDS = 0.06, 0.25, 2.0
# In frames that are this far apart, one that was heading for the border can cross and turn back within one of them.
_LONG_STEP_SECONDS, _HEADING = 0.4, 0.2


class When(NamedTuple):
    frame: int
    time: float
    clock: datetime | None


class Depths(NamedTuple):
    """How far an object is into the inner side, in its own size. They are negative on the outer side."""

    place: float
    seen: float
    expected: float


@dataclass
class Side:
    is_in: bool
    was_far: bool = False  # since it came to this side
    since: When | None = None  # the first of its latest boxes, if those are on the other side
    has_jumped: bool = False  # to the other side, then
    is_due: bool = False  # whether only time is wanting for it to change sides
    latest: tuple[float, float] = (0, math.nan)  # the time of its latest box, and that box's depth
    step: float = 0  # from the depth of the box before that

    def update(self, depths: Depths, now: When, far: float = FAR) -> When | None:
        """If the object has changed sides, when it was first seen on the new one."""
        place, seen, expected = (-depth for depth in depths) if self.is_in else depths  # now into the other side
        (then, before), heading = self.latest, -self.step if self.is_in else self.step
        self.latest, self.step = (now.time, depths.seen), depths.seen - before
        if seen <= 0:
            self.since, self.is_due = None, False
            self.was_far |= max(place, expected) <= -far
            return None
        if self.since is None:
            self.since, self.has_jumped = now, expected <= 0 and seen - expected > _JUMP
        seconds = now.time - self.since.time
        near, other = (0, _WELL_PAST) if seconds >= _SETTLED_SECONDS else (_JUST_PAST, far)
        self.is_due = place >= min(far, near if self.was_far else other)
        has_stayed = seconds >= (_JUMP_SECONDS if self.has_jumped else _SMOOTH_SECONDS)
        is_plain = min(seen, expected) >= far or (now.time - then >= _LONG_STEP_SECONDS and heading >= _HEADING)
        if not (self.is_due and (has_stayed or is_plain)):
            return None
        since = self.change()
        self.was_far = place >= far
        return since

    def change(self) -> When | None:
        since, self.is_in = self.since, not self.is_in
        self.since, self.was_far, self.is_due = None, False, False
        return since
