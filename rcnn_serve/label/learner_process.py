"""The page's side of the learner's process. No call waits for it, and its end stops only the suggestions."""

import contextlib
import pickle
import queue
import subprocess
import threading
from collections.abc import Callable, Sequence

from model import children
from model.failures import FailureFile
from rcnn_serve.label.messages import Activity, Change, Report, Start


class LearnerProcess:
    def __init__(self, command: Sequence[str], start: Start, report: Callable[[Report], None]) -> None:
        self._outbox: queue.SimpleQueue[Start | Change | None] = queue.SimpleQueue()
        self._is_wanted = True
        self._outbox.put(start)
        self._thread = threading.Thread(target=self._run, args=(command, report), daemon=True)
        self._thread.start()

    def tell(self, change: Change) -> None:
        self._outbox.put(change)

    def stop(self) -> None:
        """It ends when its input does, and so it does if this process is killed."""
        self._is_wanted = False
        self._outbox.put(None)

    def _run(self, command: Sequence[str], report: Callable[[Report], None]) -> None:
        with FailureFile() as failures:
            environment = children.environment() | failures.environment
            pipe = subprocess.PIPE
            child = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, process_group=0)
            threading.Thread(target=self._send, args=(child,), daemon=True).start()
            assert child.stdout
            with child.stdout, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    message = pickle.load(child.stdout)
                    if self._is_wanted:
                        report(message)
            status, failure = child.wait(), failures.read()
        if self._is_wanted:
            self.stop()
            report(Activity("stopped", problem=failure.message if failure else f"It ended with status {status}."))

    def _send(self, child: "subprocess.Popen[bytes]") -> None:
        assert child.stdin
        with contextlib.suppress(BrokenPipeError), child.stdin:
            while (message := self._outbox.get()) is not None:
                pickle.dump(message, child.stdin)
                child.stdin.flush()
