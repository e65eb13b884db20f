"""The learner's process. It reads messages from its input, and ends when that does."""

import os
import pickle
import queue
import sys
import threading
from typing import BinaryIO

from model import runtime
from model.errors import run_command
from model.inference import cuda
from rcnn_serve.label.messages import Change, Report


def main() -> None:
    os.nice(5)  # the page and the browser come first
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, beside TensorFlow's
    runtime.prepare()
    runtime.compile_sooner()
    if not cuda.driver():  # the step then compiles in three quarters of the time, and a CPU runs it no slower
        runtime.add_flag("XLA_FLAGS", "--xla_backend_optimization_level", "1")
    reports = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among them

    def report(message: Report) -> None:
        pickle.dump(message, reports)
        reports.flush()

    start, inbox = pickle.load(sys.stdin.buffer), queue.SimpleQueue[Change]()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, inbox), daemon=True).start()

    from rcnn_serve.label.tutor import Tutor
    from training.console import console

    console.quiet = True
    Tutor(start, inbox, report).run()


def _listen(stream: BinaryIO, inbox: "queue.SimpleQueue[Change]") -> None:
    try:
        while True:
            inbox.put(pickle.load(stream))
    finally:
        os._exit(0)


if __name__ == "__main__":
    try:
        run_command(main)
    except SystemExit as request:  # an orderly exit would wait for TensorFlow's threads
        os._exit(int(request.code or 0))
