"""What surrounds every detection request: admission, reading the body, the deadline, and a client that leaves."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

from fastapi import Request

from app import metrics
from app.errors import ServiceError, client_left
from app.pipeline.limits import RejectingLimit, WaitingLimit
from app.pipeline.runner import Runner
from app.settings import MIB, Settings
from app.versions.switcher import Switcher
from model.runtime import usable_cores

T = TypeVar("T")
P = ParamSpec("P")

_SECONDS_PER_TILE = 2
_SMALL_BODY = 4096


@dataclass(frozen=True)
class Ticket:
    """An admitted request's means to get its work done."""

    runner: Runner  # the one version that answers it
    settings: Settings
    pixels: WaitingLimit
    pool: ThreadPoolExecutor
    claim_queue: Callable[[int], None]
    deadline: asyncio.Timeout

    def in_pool(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        return asyncio.wrap_future(self.pool.submit(function, *args, **kwargs))

    def add_tiles(self, images: int, tiles: int) -> None:
        self.claim_queue(images + tiles)
        self.deadline.reschedule((self.deadline.when() or 0) + _SECONDS_PER_TILE * tiles)


class Intake:
    def __init__(self, settings: Settings, switcher: Switcher) -> None:
        self._settings, self._switcher = settings, switcher
        self._max_body = int(settings.max_body_mib * MIB)
        half = settings.memory_budget_mib * MIB // 2
        # However many tiles a request has, it can be served, and leaves room for others.
        self._queue = RejectingLimit(
            settings.max_queue,
            f"The queue is full ({settings.max_queue} images). Try again shortly.",
            largest_claim=math.ceil(settings.max_queue * 0.75),
        )
        self._bodies = RejectingLimit(
            max(half, self._max_body), "Too many large uploads are under way. Try again shortly."
        )
        self._pixels = WaitingLimit(half)
        self._pool = ThreadPoolExecutor(max(2, usable_cores()), "decode")
        metrics.IN_FLIGHT.set_function(lambda: self._queue.used)

    async def handle(self, request: Request, work: Callable[[Ticket, bytes], Coroutine[Any, Any, T]]) -> T:
        self._check_headers(request)
        self._switcher.current()
        self._queue.check()
        try:
            async with asyncio.timeout(self._settings.request_timeout) as deadline:
                with self._bodies.claim() as claim_bytes, self._queue.claim() as claim_queue:
                    body = await self._read(request, claim_bytes)
                    claim_queue(1)  # only now, so that slow uploads do not fill the queue
                    with self._switcher.current().lease() as runner:
                        ticket = Ticket(runner, self._settings, self._pixels, self._pool, claim_queue, deadline)
                        return await _while_connected(request, work(ticket, body))
        except TimeoutError:
            limit = self._settings.request_timeout
            raise ServiceError(
                504, f"The request passed its deadline of {limit:g} seconds. Send fewer images, or try again."
            ) from None

    async def read_small(self, request: Request) -> bytes:
        """The body of a request that is not about images, and must get through whatever the load."""

        def check(size: int) -> None:
            if size > _SMALL_BODY:
                raise ServiceError(413, f"The body exceeds this route's limit of {_SMALL_BODY} bytes.")

        return await self._read(request, check)

    def _check_headers(self, request: Request) -> None:
        if int(request.headers.get("content-length", 0)) > self._max_body:
            raise self._too_large()
        if request.headers.get("content-encoding", "identity") != "identity":
            raise ServiceError(
                415, "Content-Encoding is not supported. Send the body as it is: images are compressed already."
            )

    def _too_large(self) -> ServiceError:
        return ServiceError(
            413, f"The body exceeds the limit of {self._settings.max_body_mib:g} MiB. Send fewer or smaller images."
        )

    async def _read(self, request: Request, claim_bytes: Callable[[int], None]) -> bytes:
        chunks, size, more = [], 0, True
        while more:
            try:
                async with asyncio.timeout(self._settings.upload_timeout):
                    message = await request.receive()
            except TimeoutError:
                raise ServiceError(
                    408, f"The upload stalled for {self._settings.upload_timeout:g} seconds. Send it again."
                ) from None
            if message["type"] == "http.disconnect":
                raise client_left()
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
            if size > self._max_body:
                raise self._too_large()
            claim_bytes(size)
        return b"".join(chunks)


async def _while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Cancels `work` if the client leaves, which takes its images out of the queue."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise client_left()
        return working.result()
    finally:
        leaving.cancel()
        if working.cancel():
            with contextlib.suppress(asyncio.CancelledError, ServiceError):
                await working
