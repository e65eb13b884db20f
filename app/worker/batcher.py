"""Groups waiting images of one padded shape into batches."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

import numpy as np

from app.worker.admission import Admission, Job
from model.config import Shape
from model.imaging.detections import Detections
from model.inference.masks import MaskChoice


@dataclass(eq=False)
class Item:
    job: Job
    pixels: np.ndarray  # [H, W, 3]
    size: Shape
    result: asyncio.Future[Detections]  # cancelled when the request is abandoned
    arrived: float
    masks: MaskChoice | None = None
    retried: bool = False


class Batcher:
    """The oldest image goes first, so no shape starves. Those of deferred requests go last, and newest first."""

    def __init__(self, max_batch: int, wait_seconds: float, admission: Admission) -> None:
        self.max_batch, self._wait, self._admission = max_batch, wait_seconds, admission
        self._waiting: list[Item] = []
        self._arrival = asyncio.Event()

    def submit(
        self, job: Job, pixels: np.ndarray, size: Shape, masks: MaskChoice | None = None
    ) -> asyncio.Future[Detections]:
        item = Item(job, pixels, size, asyncio.get_running_loop().create_future(), time.monotonic(), masks)
        self._waiting.append(item)
        self._arrival.set()
        return item.result

    def retry(self, batch: list[Item]) -> None:
        """Each goes again alone, so that an image that kills the worker takes no other with it."""
        for item in batch:
            item.retried = True
        self.put_back(batch)

    def put_back(self, batch: list[Item]) -> None:
        self._waiting[:0] = batch

    def drain(self) -> list[Item]:
        items, self._waiting = self._waiting, []
        return items

    async def next_batch(self) -> list[Item]:
        while True:
            self._waiting = [item for item in self._waiting if not item.result.done()]
            self._arrival.clear()
            remaining = None
            if self._waiting:
                now = time.monotonic()
                prompt = [item for item in self._waiting if not item.job.is_deferred(now)]
                first, *_ = candidates = prompt or self._waiting[::-1]
                batch = [item for item in candidates if item.pixels.shape == first.pixels.shape and not item.retried]
                batch = [first] if first.retried else batch[: self.max_batch]
                remaining = first.arrived + self._wait - now
                if remaining <= 0 or len(batch) >= min(self.max_batch, self._admission.unanswered):
                    self._waiting = [item for item in self._waiting if item not in batch]
                    return batch
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    await self._arrival.wait()
