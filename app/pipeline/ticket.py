"""An admitted request's means to get its work done."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from app.pipeline.admission import Job
from app.pipeline.memory import Memory
from app.pipeline.runner import Runner
from app.settings import Settings

T = TypeVar("T")

_SECONDS_PER_TILE = 2


class Deadline:
    """The service's limit, which grows with a request's tiles, or the client's if that is sooner."""

    def __init__(self, limit: float, stated: float) -> None:
        self._began, self._limit, self._stated = time.monotonic(), limit, stated
        self.timeout = asyncio.timeout(self.seconds)

    @property
    def seconds(self) -> float:
        return min(self._limit, self._stated)

    @property
    def left(self) -> float:
        return self._began + self.seconds - time.monotonic()

    def extend(self, seconds: float) -> None:
        self._limit += seconds
        if not self.timeout.expired():
            self.timeout.reschedule(asyncio.get_running_loop().time() + self.left)


@dataclass
class Ticket:
    body: bytes  # until it is parsed
    runner: Runner  # the one version that answers it
    job: Job
    deadline: Deadline
    claim_queue: Callable[[int], None]
    memory: Memory
    settings: Settings

    async def parse(self, parser: Callable[[bytes], T], cost: int) -> T:
        """Takes the body, so that its images are not held twice. `cost` is the memory that the parser needs."""
        body, self.body = self.body, b""
        if not cost:
            return parser(body)
        async with self.memory.hold(cost, "The body") as lane:
            return await lane.run(parser, body)

    def count(self, images: int, tiles: int) -> None:
        self.claim_queue(images + tiles)
        if tiles:
            self.deadline.extend(_SECONDS_PER_TILE * tiles)
        self.runner.admission.resize(self.job, images + tiles, self.deadline.left)
