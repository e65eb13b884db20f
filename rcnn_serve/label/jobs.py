"""A command that a button runs, `train` or `audit`, and how far it has come."""

import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from model import children

_PROGRESS = re.compile(r"(\w+) (\d+)/(\d+), (\S+) left")  # what a progress bar prints where there is no terminal
_OUTCOMES = {0: "done", 3: "held back"}
_LINES = 400


class Job:
    def __init__(self, kind: str, command: Sequence[str], ended: Callable[[], None]) -> None:
        self.kind, self.state = kind, "running"
        self._lines: deque[str] = deque(maxlen=_LINES)
        self._progress: dict[str, Any] | None = None
        self._is_cancelled = False
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=children.environment() | {"COLUMNS": "100", "TTY_COMPATIBLE": "0"},
            encoding="utf-8",
            errors="replace",
        )
        threading.Thread(target=self._follow, args=(ended,), daemon=True).start()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._child.terminate()

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "state": self.state, "progress": self._progress, "lines": list(self._lines)}

    def _follow(self, ended: Callable[[], None]) -> None:
        assert self._child.stdout
        with self._child:
            for line in self._child.stdout:
                if match := _PROGRESS.match(line):
                    stage, done, total, left = match.groups()
                    self._progress = {"stage": stage, "done": int(done), "total": int(total), "left": left}
                elif not line.startswith('{"image"'):  # the page shows the doubts themselves
                    self._lines.append(line.rstrip())
        try:
            ended()
        finally:
            self.state = _OUTCOMES.get(self._child.returncode, "cancelled" if self._is_cancelled else "failed")
