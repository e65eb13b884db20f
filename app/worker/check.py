"""`python -m app.worker.check` fails with the cause if there is no GPU that works."""

from model import runtime
from model.errors import run_command
from model.inference import devices


def _check() -> None:
    runtime.prepare()
    devices.choose("gpu")


if __name__ == "__main__":
    run_command(_check)
