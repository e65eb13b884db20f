"""`python -m app.worker.device` exits with the cause if there is no GPU."""

from model import runtime
from model.errors import run_command
from model.inference import devices


def _require_gpu() -> None:
    runtime.prepare()
    devices.choose("gpu")


if __name__ == "__main__":
    run_command(_require_gpu)
