"""What surrounds every detection request: admission, its body, its deadline, and a client that leaves."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response

from app import heap, metrics
from app.api.bodies import SMALL, Bodies
from app.errors import ClientLeftError, ServiceError
from app.pipeline.limits import RejectingLimit
from app.pipeline.memory import Memory
from app.pipeline.runner import Runner
from app.pipeline.ticket import Deadline, Ticket
from app.settings import Settings

DEADLINE_HEADER = "X-Request-Timeout"

_SMALL_BODY = 4096


class Intake:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # However many tiles a request has, it can be served, and leaves room for others.
        self._queue = RejectingLimit(
            settings.max_queue,
            f"The queue is full ({settings.max_queue} images). Try again shortly.",
            largest_claim=math.ceil(settings.max_queue * 0.75),
        )
        self._bodies = Bodies(settings)
        self._memory = Memory(settings.memory_budget_mib)
        metrics.IN_FLIGHT.set_function(lambda: self._queue.used)

    async def handle(
        self, request: Request, choose: Callable[[], Runner], work: Callable[[Ticket], Coroutine[Any, Any, Response]]
    ) -> Response:
        """`choose` names the version. It is asked before the body is read, to refuse early, and again after."""
        self._bodies.check_headers(request)
        deadline = Deadline(self._settings.request_timeout, _stated_seconds(request))
        choose().admission.check(deadline.left)
        self._queue.check()
        try:
            async with deadline.timeout:
                with contextlib.ExitStack() as held, self._queue.claim() as claim_queue:
                    body = await self._bodies.read(
                        request, held.enter_context(self._bodies.claim()), self._bodies.max_bytes
                    )
                    if len(body) > 8 * SMALL:
                        held.callback(asyncio.get_running_loop().call_later, 0.01, heap.tidy)
                    claim_queue(1)  # only now, so that slow uploads do not fill the queue
                    runner = held.enter_context(choose().lease())
                    with runner.admission.admit(deadline.left) as job:
                        ticket = Ticket(body, runner, job, deadline, claim_queue, self._memory, self._settings)
                        del body
                        return self._bodies.hold(await _while_connected(request, work(ticket), held.pop_all()))
        except TimeoutError:
            raise ServiceError(
                504,
                f"The request passed its deadline of {deadline.seconds:g} seconds. Send fewer images, or try again.",
            ) from None

    async def read_small(self, request: Request) -> bytes:
        """The body of a request that is not about images, and must get through whatever the load."""
        return await self._bodies.read(request, None, _SMALL_BODY)


def _stated_seconds(request: Request) -> float:
    with contextlib.suppress(ValueError):
        if (seconds := float(request.headers.get(DEADLINE_HEADER, math.inf))) > 0:
            return seconds
    raise ServiceError(400, f"{DEADLINE_HEADER} must be a positive number of seconds, such as 2.5.")


async def _while_connected(
    request: Request, work: Coroutine[Any, Any, Response], held: contextlib.ExitStack
) -> Response:
    """Cancels `work` if the client leaves, which takes its images out of the queue.

    Cancelled work lasts until its threads end. The reply does not wait for that, but `held` does.
    """

    def release(task: asyncio.Task[Response]) -> None:
        held.close()
        if not task.cancelled():
            task.exception()  # or asyncio would log one that came too late

    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    working.add_done_callback(release)
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientLeftError
        return working.result()
    finally:
        leaving.cancel()
        working.cancel()
        del working  # or its error would refer to itself through this frame, and keep the request's images
