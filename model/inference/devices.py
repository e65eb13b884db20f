"""Choosing between CPU and GPU, and setting a GPU up for serving."""

import os
import sys

from model import extras, runtime
from model.errors import UserError
from model.inference import cuda, xla_cache

_SHARE = 0.45  # of the card's memory, so that two versions fit during a swap, each with its CUDA context


class UnusableGpuError(UserError):
    """There is a card, but the libraries for it are missing, or cannot run a convolution on it."""


def choose(wanted: str) -> str | None:
    """The name of the GPU to use, or None for the CPU."""
    if wanted == "cpu" or (wanted == "auto" and not cuda.driver()):  # without TensorFlow, which is slow to import
        return None
    card, is_ours = cuda.first_card(), "tensorflow" not in sys.modules  # a host program has made its own settings
    if not extras.has("tensorflow"):
        if not card and wanted == "auto":
            return None
        raise UnusableGpuError(f"Using {f'the {card.name}' if card else 'a GPU'} {extras.needs('gpu')}")
    if card and is_ours:
        xla_cache.open_for(card.name)
        runtime.use_pinned_cuda_compiler()
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    import tensorflow as tf

    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        if not card and wanted == "auto":
            return None
        raise UnusableGpuError(f"TensorFlow finds no GPU: {_cause(tf.test.is_built_with_cuda())}")
    if card and is_ours:
        tf.config.set_visible_devices(gpus[:1], "GPU")
        limit = tf.config.LogicalDeviceConfiguration(memory_limit=int(_SHARE * card.mib))
        tf.config.set_logical_device_configuration(gpus[0], [limit])
    name = str(tf.config.experimental.get_device_details(gpus[0]).get("device_name", gpus[0].name))
    try:
        convolve = tf.function(lambda x: tf.nn.conv2d(x, x, 1, "SAME"), jit_compile=True, autograph=False)
        with tf.device("GPU:0"):
            convolve(tf.ones([8, 8, 8, 8])).numpy()
    except tf.errors.OpError as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        raise UnusableGpuError(f"TensorFlow cannot use the GPU {name}: {error.message.strip()[:300]}") from error
    xla_cache.seal()
    return name


def leave_gpus_alone() -> None:
    """Or TensorFlow would take memory on each, though it runs on the CPU. A host program's settings stay."""
    if "tensorflow" not in sys.modules:
        import tensorflow as tf

        tf.config.set_visible_devices([], "GPU")


def is_out_of_memory(error: BaseException) -> bool:
    """Copies to a full card, and CUDA's libraries, report it as an InternalError or an UnknownError."""
    signs = ("out of memory", "out_of_memory", "alloc_failed", "dst tensor is not initialized", "failed to allocate")
    return (
        isinstance(error, MemoryError)
        or type(error).__name__ == "ResourceExhaustedError"
        or any(sign in str(error).lower() for sign in signs)
    )


def _cause(built_with_cuda: bool) -> str:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides them all."
    if not built_with_cuda:
        return "its build for this platform has no CUDA support."
    if (library := cuda.driver()) is None:
        return "the NVIDIA driver (libcuda.so.1) is not installed, or this container was given no GPU."
    if code := library.cuInit(0):
        return f"the NVIDIA driver does not start (CUDA error {code}); check `nvidia-smi`."
    return f"the driver works, but CUDA's libraries are missing. It {extras.needs('gpu')}"
