"""`python -m app.worker.check BACKEND PRECISION DEVICE` fails with the cause if no version could run that way."""

import sys
from typing import Any

from model import runtime
from model.errors import run_command
from model.inference import devices
from model.inference.loading import check_choices


def _check() -> None:
    choices: list[Any] = sys.argv[1:]
    check_choices(*choices)
    if choices[-1] == "gpu":
        runtime.prepare()
        devices.choose("gpu")


if __name__ == "__main__":
    run_command(_check)
