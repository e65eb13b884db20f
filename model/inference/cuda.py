"""What the NVIDIA driver tells without TensorFlow, which reads XLA's settings as it starts."""

import ctypes
from typing import NamedTuple

_DRIVER = "libcuda.so.1"


class Card(NamedTuple):
    name: str
    mib: int


def driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(_DRIVER)
    except OSError:
        return None


def first_card() -> Card | None:
    """Of those that CUDA_VISIBLE_DEVICES leaves."""
    library, device, name, size = driver(), ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_size_t()
    if (
        library is None
        or library.cuInit(0)
        or library.cuDeviceGet(ctypes.byref(device), 0)
        or library.cuDeviceGetName(name, len(name), device)
        or library.cuDeviceTotalMem_v2(ctypes.byref(size), device)
    ):
        return None
    return Card(name.value.decode(errors="replace"), size.value >> 20)
