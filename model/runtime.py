"""Process-wide settings. Every entry point calls `prepare` before it imports TensorFlow or starts a thread."""

import ctypes
import gc
import importlib.util
import math
import os
import platform
from pathlib import Path

from platformdirs.unix import Unix

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def prepare() -> None:
    # TensorFlow 2.22 can hang in a oneDNN convolution, and turns oneDNN on by itself on some processors.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(usable_cores()))
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", "2")
    use_pinned_cuda_compiler()
    _keep_freed_memory()
    gc.set_threshold(100_000)  # importing and tracing make millions of objects that all live on


def compile_sooner() -> None:
    """XLA's older code generator for CPUs compiles a training step in half the time, and the step is no slower."""
    add_flag("XLA_FLAGS", "--xla_backend_extra_options", "xla_cpu_disable_new_fusion_emitters=true")


def use_pinned_cuda_compiler() -> None:
    """XLA would prefer the host's ptxas and libdevice to pip's. Those of CUDA 13 refuse Pascal and Volta cards."""
    packages = importlib.util.find_spec("nvidia")
    for folder in (packages and packages.submodule_search_locations) or ():
        if Path(folder, "cuda_nvcc/bin/ptxas").exists():
            add_flag("XLA_FLAGS", "--xla_gpu_cuda_data_dir", f"'{Path(folder, 'cuda_nvcc')}'")


def add_flag(variable: str, flag: str, value: str) -> None:
    """To one of XLA's lists of flags. A value that the user has given wins."""
    if flag not in (flags := os.environ.get(variable, "")):
        os.environ[variable] = f"{flags} {flag}={value}".strip()


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use: in a container, its CPU limit and not the node's core count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in files).split())
        except (OSError, ValueError):  # no such file, or the quota "max"
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


def cache_folder() -> Path:
    return Unix("rcnn-serve").user_cache_path  # on macOS too, where releases have kept it under ~/.cache


def _keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default each big tensor is mapped afresh, and pays for its page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_ARENA_MAX, 1)  # any other arena, which an earlier thread would have made, unmaps large blocks
