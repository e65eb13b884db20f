"""Groups waiting images of one padded shape into batches."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

import numpy as np

from model.config import Shape
from model.imaging.detections import Detections


@dataclass(eq=False)
class Item:
    pixels: np.ndarray  # [H, W, 3]
    size: Shape
    result: asyncio.Future[Detections]  # cancelled when the request is abandoned
    arrived: float = field(default_factory=time.monotonic)
    retried: bool = False


class Batcher:
    """The oldest image goes first, so no shape starves."""

    def __init__(self, max_batch: int, wait_seconds: float) -> None:
        self.max_batch, self._wait = max_batch, wait_seconds
        self._waiting: list[Item] = []
        self._arrival = asyncio.Event()

    def submit(self, pixels: np.ndarray, size: Shape) -> asyncio.Future[Detections]:
        item = Item(pixels, size, asyncio.get_running_loop().create_future())
        self._waiting.append(item)
        self._arrival.set()
        return item.result

    def retry(self, batch: list[Item]) -> None:
        """Each goes again alone, so that an image that kills the worker takes no other with it."""
        for item in batch:
            item.retried = True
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
                first = self._waiting[0]
                batch = [item for item in self._waiting if item.pixels.shape == first.pixels.shape]
                batch = batch[: 1 if first.retried else self.max_batch]
                remaining = first.arrived + self._wait - time.monotonic()
                if remaining <= 0 or len(batch) == self.max_batch:
                    self._waiting = [item for item in self._waiting if item not in batch]
                    return batch
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(remaining):
                    await self._arrival.wait()
