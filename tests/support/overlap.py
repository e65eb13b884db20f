import contextlib
import threading


class Overlap:
    """Stands in for slow work. `callers` has, for each call, how many threads were inside as it ended."""

    def __init__(self):
        self.callers, self._inside, self._meeting = [], [], threading.Barrier(2)

    def work(self, *_):
        self._inside.append(None)
        with contextlib.suppress(threading.BrokenBarrierError):
            self._meeting.wait(0.3)  # for a second thread, which should not come
        self.callers.append(len(self._inside))
        self._inside.pop()
