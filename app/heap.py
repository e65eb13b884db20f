"""Giving freed memory back to the system, which glibc does not do by itself."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK = 2 << 20


def return_large_blocks() -> None:
    """Left alone, glibc learns to keep blocks of up to 32 MiB. Those of ordinary photos are worth keeping."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 4 * _LARGE_BLOCK)


def tidy() -> None:
    """After large work: free what cycles still hold, such as an error's traceback, and hand free pages back."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
