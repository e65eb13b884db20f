"""An admitted request's means to get its work done."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from app.pipeline.admission import Job
from app.pipeline.memory import Memory
from app.pipeline.runner import Runner
from app.settings import Settings
from model.imaging.detections import Detections

T = TypeVar("T")

_SECONDS_PER_TILE = 2


class Upload(NamedTuple):
    name: str
    data: bytes


class Deadline:
    """The service's limit, which grows with a request's tiles, or the client's if that is sooner."""

    def __init__(self, limit: float, stated: float) -> None:
        self._began, self._limit, self._stated = time.monotonic(), limit, stated
        self.timeout = asyncio.timeout(self.seconds if math.isfinite(self.seconds) else None)

    @property
    def seconds(self) -> float:
        return min(self._limit, self._stated)

    @property
    def left(self) -> float:
        return self._began + self.seconds - time.monotonic()

    def extend(self, seconds: float) -> None:
        self._limit += seconds
        if self.timeout.when() and not self.timeout.expired():
            self.timeout.reschedule(asyncio.get_running_loop().time() + self.left)


@dataclass
class Ticket:
    body: bytes  # until it is parsed
    runner: Runner  # the one version that answers it
    job: Job
    deadline: Deadline
    memory: Memory
    settings: Settings
    claim_queue: Callable[[int], None] = lambda images: None
    claim_bytes: Callable[[int], None] = lambda size: None  # for images that are not in the body
    observe: Callable[[Upload, Detections], None] = lambda upload, found: None

    async def parse(self, parser: Callable[[bytes], T], cost: int) -> T:
        """Takes the body, so that its images are not held twice. `cost` is the memory that the parser needs."""
        body, self.body = self.body, b""
        return await self.memory.parse(parser, body, cost)

    def count(self, images: int, tiles: int) -> None:
        self.claim_queue(images + tiles)
        if tiles:
            self.deadline.extend(_SECONDS_PER_TILE * tiles)
        self.runner.admission.resize(self.job, images + tiles, self.deadline.left)
