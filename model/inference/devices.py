"""Choosing between CPU and GPU."""

import ctypes
import os

from model.errors import UserError

_DRIVER = "libcuda.so.1"


class NoGpuError(UserError):
    pass


def choose(wanted: str) -> str | None:
    """The name of the GPU to use, or None for the CPU."""
    if wanted != "gpu" and not _has_driver():  # TensorFlow, which is slow to import, would find none either
        return None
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


def _has_driver() -> bool:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True


def _cause(built_with_cuda: bool) -> str:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides them all"
    if not built_with_cuda:
        return "its build for this platform has no CUDA support"
    if not _has_driver():
        return "the NVIDIA driver (libcuda.so.1) is not installed, or this container was given no GPU"
    if code := ctypes.CDLL(_DRIVER).cuInit(0):
        return f"the NVIDIA driver does not start (CUDA error {code}); check `nvidia-smi`"
    return "the driver works, but the CUDA libraries are missing; install the [gpu] extra"
