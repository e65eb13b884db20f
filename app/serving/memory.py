"""The memory budget for work on images, and the threads that spend it."""

import asyncio
import contextlib
import math
import traceback
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from app import heap
from app.errors import ServiceError
from app.limits import WaitingLimit
from app.settings import MIB
from model.runtime import usable_cores

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

BODY_SHARE, _LIGHT_SHARE, _HEAVY_SHARE = 0.15, 0.05, 0.8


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

    async def parse(self, parser: Callable[[bytes], T], body: bytes, cost: int) -> T:
        if not cost:
            return parser(body)
        async with self.hold(cost, "The body") as lane:
            return await lane.run(parser, body)

    @contextlib.asynccontextmanager
    async def hold(self, cost: int, name: str, is_slow: bool = False) -> AsyncIterator[Lane]:
        self.check(cost, name)
        lane = self.light if cost <= min(self.light.limit // 2, 32 * MIB) and not is_slow else self._heavy
        async with lane.hold(cost):
            try:
                yield lane
            finally:
                if lane is self._heavy and cost > 32 * MIB:
                    heap.tidy()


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
