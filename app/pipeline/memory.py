"""The memory budget for work on images, and the threads that spend it."""

import asyncio
import contextlib
import ctypes
import gc
import math
import platform
import traceback
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from app.errors import ServiceError
from app.pipeline.limits import WaitingLimit
from app.settings import MIB
from model.runtime import usable_cores

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

BODY_SHARE, _LIGHT_SHARE, _HEAVY_SHARE = 0.15, 0.05, 0.8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE_BLOCK = 2 * MIB


def return_large_blocks() -> None:
    """Left alone, glibc learns to keep blocks of up to 32 MiB. Those of ordinary photos are worth keeping."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 4 * _LARGE_BLOCK)


def tidy() -> None:
    """After large work: free what an error's traceback still holds, and hand free pages back."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


class Lane(WaitingLimit):
    """A part of the budget, with threads of its own."""

    def __init__(self, limit: int, name: str) -> None:
        super().__init__(limit)
        self._pool = ThreadPoolExecutor(max(2, usable_cores()), name)

    async def run(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """If cancelled, it still lasts as long as its thread, so that what the caller holds stays held."""
        future = self._pool.submit(_without_frames, lambda: function(*arguments))
        result = asyncio.wrap_future(future)
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            future.cancel()
            while not result.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([result])
            if not result.cancelled():
                result.exception()  # or asyncio would log it as never retrieved
            raise


class Memory:
    """Ordinary photos have a lane of their own, so that large or slow images never hold them up."""

    def __init__(self, budget_mib: int) -> None:
        self._budget_mib = budget_mib
        self.light = Lane(int(_LIGHT_SHARE * budget_mib * MIB), "light")
        self._heavy = Lane(int(_HEAVY_SHARE * budget_mib * MIB), "heavy")

    def check(self, cost: int, name: str) -> None:
        if cost > self._heavy.limit:
            raise ServiceError(
                413,
                f"{name} needs {math.ceil(cost / MIB)} MiB, and memory_budget_mib ({self._budget_mib}) allows "
                f"{self._heavy.limit // MIB}. Scale it down, or raise that to {math.ceil(cost / MIB / _HEAVY_SHARE)}.",
            )

    @contextlib.asynccontextmanager
    async def hold(self, cost: int, name: str) -> AsyncIterator[Lane]:
        self.check(cost, name)
        lane = self.light if cost <= min(self.light.limit // 2, 32 * MIB) else self._heavy
        async with lane.hold(cost):
            try:
                yield lane
            finally:
                if lane is self._heavy and cost > 32 * MIB:
                    tidy()


def _without_frames(function: Callable[[], T]) -> T:
    """An error must not keep the pixels of the decode that it ended."""
    try:
        return function()
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            traceback.clear_frames(cause.__traceback__)
            cause = cause.__context__
        raise
