import time


class Overlap:
    """Stands in for slow work. `callers` has, for each call, how many threads were inside as it ended."""

    def __init__(self):
        self.callers, self._inside = [], []

    def work(self, *_):
        self._inside.append(None)
        time.sleep(0.1)
        self.callers.append(len(self._inside))
        self._inside.pop()
