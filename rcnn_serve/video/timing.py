"""The times of a video's frames, and the gaps between them."""

import math
from collections import deque

_MOST_REORDERED = 4.5  # frames. After damage, a few may come out of order, and that is no new start
_LEAST_STEP = 0.001  # seconds
_GAP = 1.75  # usual steps
_REMEMBERED_STEPS = 16


class Timeline:
    """Seconds from the first frame, which always rise: a stream's stamps may be missing, damaged, or start again."""

    def __init__(self, start: float = 0) -> None:
        self.due = start  # when the next frame is
        self._offset: float | None = None
        self._stamp: float | None = None
        self._last = -math.inf

    def place(self, stamp: float | None, duration: float, following: float | None = None) -> float:
        """`following` is the next frame's stamp."""
        if stamp is not None and self._stamp is not None and following is not None:
            slack = _MOST_REORDERED * duration
            if self._stamp < following and not self._stamp - slack <= stamp <= following + slack:
                stamp = None  # it alone is out of line
        time = self.due
        if stamp is not None and stamp != self._stamp:
            if self._offset is None or stamp + self._offset < self._last - _MOST_REORDERED * duration:
                self._offset = self.due - stamp
            time = max(stamp + self._offset, self._last + _LEAST_STEP)
        self._stamp = self._stamp if stamp is None else stamp
        self._last, self.due = time, time + duration
        return round(time, 6)


class Gaps:
    """Tells where frames are missing, by the steps between those before. It ignores gaps under `least` seconds."""

    def __init__(self, step: float, least: float = 0) -> None:
        self._steps, self._least = deque([step] * 3, _REMEMBERED_STEPS), least
        self._last: float | None = None

    def before(self, time: float) -> float | None:
        """The time of the frame before this one, if there is a gap between them."""
        last, self._last = self._last, time
        if last is None:
            return None
        usual = sorted(self._steps)[(len(self._steps) - 1) * 3 // 4]
        self._steps.append(time - last)
        return last if time - last > max(_GAP * usual, self._least) else None
