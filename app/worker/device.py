"""Choosing between CPU and GPU. `python -m app.worker.device` exits with the cause if there is no GPU."""

import ctypes
import os

from model import runtime
from model.errors import UserError, run_command


class NoGpuError(UserError):
    pass


def choose(wanted: str) -> str | None:
    """The name of the GPU to use, or None for the CPU."""
    import tensorflow as tf

    gpus = [] if wanted == "cpu" else tf.config.list_physical_devices("GPU")
    if wanted == "gpu" and not gpus:
        raise NoGpuError(
            f"The device is set to gpu, but TensorFlow finds no GPU: {_cause(tf.test.is_built_with_cuda())}."
        )
    tf.config.set_visible_devices(gpus[:1], "GPU")
    if not gpus:
        return None
    tf.config.experimental.set_memory_growth(gpus[0], True)  # two workers share the GPU during a swap
    return str(tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name))


def _cause(built_with_cuda: bool) -> str:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides them all"
    if not built_with_cuda:
        return "its build for this platform has no CUDA support"
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "the NVIDIA driver (libcuda.so.1) is not installed, or this container was given no GPU"
    if code := driver.cuInit(0):
        return f"the NVIDIA driver does not start (CUDA error {code}); check `nvidia-smi`"
    return "the driver works, but the CUDA libraries are missing; install the [gpu] extra"


def _require_gpu() -> None:
    runtime.prepare()
    choose("gpu")


if __name__ == "__main__":
    run_command(_require_gpu)
