"""Feeding batches to a worker, which is replaced if it dies or hangs."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable

import numpy as np

from app import metrics
from app.errors import ServiceError
from app.logs import log
from app.worker.admission import Admission, Job
from app.worker.batcher import Batcher, Item
from app.worker.handle import Worker, WorkerError
from model.config import Shape
from model.imaging.detections import Detections
from model.inference.masks import MaskChoice
from model.store.manifest import BadVersionError


class Feeder:
    def __init__(
        self,
        model: str,
        number: int,
        worker: Worker,
        restart: Callable[[], Awaitable[Worker]],
        admission: Admission,
        wait: float,
    ) -> None:
        """`restart` gives a new worker for the same files. An image waits up to `wait` seconds for others."""
        self.model, self.number, self.admission = model, number, admission
        self.recent: deque[str | None] = deque(maxlen=20)  # for each of its last images, the error if it failed
        self.failure: str | None = None  # set for good if it can no longer answer
        self.worker, self._restart = worker, restart
        self._batcher = Batcher(worker.runtime.max_batch, wait, admission)
        self._running: dict[asyncio.Task[None], list[Item]] = {}
        self._last_answer = 0.0
        self.task = asyncio.create_task(self._serve())

    @property
    def has_worker(self) -> bool:
        return not self.worker.exit.done()

    async def infer(self, job: Job, pixels: np.ndarray, size: Shape, masks: MaskChoice | None = None) -> Detections:
        if self.failure:
            raise self._unavailable(self.failure)
        found = await self._batcher.submit(job, pixels, size, masks)
        job.views -= 1
        return found

    async def stop(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])
        await self.worker.stop()

    async def _serve(self) -> None:
        try:
            await self._feed()
        finally:
            self.failure = self.failure or "It was stopped."
            for task in self._running:
                task.cancel()
            self._fail([*itertools.chain(*self._running.values()), *self._batcher.drain()], self.failure)

    async def _feed(self) -> None:
        while not self.failure:
            has_room = len(self._running) < self.worker.runtime.batches_at_once
            coming = [asyncio.create_task(self._batcher.next_batch())] if has_room else []
            try:
                await asyncio.wait([*coming, *self._running, self.worker.exit], return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in coming:
                    task.cancel()
            if batch := next((task.result() for task in coming if task.done()), None):
                self._running[asyncio.create_task(self._run(batch, after=[*self._running]))] = batch
            # A second try runs alone, so that it takes no other batch with it.
            wait_for_all = not self.has_worker or bool(batch and batch[0].retried)
            for running in [task for task in self._running if wait_for_all or task.done()]:
                await running
                del self._running[running]
            if not self.has_worker and not self._running:
                await self._replace_worker()

    async def _run(self, batch: list[Item], after: list[asyncio.Task[None]]) -> None:
        if batch[0].retried and after:
            await asyncio.wait(after)
        if after and not self.has_worker:  # it has had no chance
            self._batcher.put_back(batch)
            return
        began, paused = time.monotonic(), self.worker.seconds_paused
        metrics.BATCH_SIZE.observe(len(batch))
        for item in batch:
            item.job.started = True
            metrics.QUEUE_SECONDS.observe(began - item.arrived)
        try:
            results = await self.worker.run(
                [item.pixels for item in batch], [item.size for item in batch], [item.masks for item in batch]
            )
        except WorkerError as error:
            log.warning("Version %d failed on a batch of %d. %s", self.number, len(batch), error)
            self._fail(lost := [item for item in batch if item.retried], str(error))
            self.recent.extend([str(error)] * len(lost))
            self._batcher.retry(batch)
            return
        began, self._last_answer = max(began, self._last_answer), time.monotonic()
        metrics.MODEL_SECONDS.observe(seconds := self._last_answer - began - (self.worker.seconds_paused - paused))
        self.recent.extend([None] * len(batch))
        self.admission.record(seconds / len(batch))
        for item, found in zip(batch, results, strict=True):
            if not item.result.done():
                item.result.set_result(found)

    async def _replace_worker(self) -> None:
        log.warning("The worker of version %d is gone. Starting another.", self.number)
        metrics.event(self.model, "worker_restart")
        await self.worker.stop()
        try:
            self.worker = await self._restart()
        except (WorkerError, BadVersionError) as error:
            self.failure = str(error)
        else:
            log.info("Version %d is back (worker %d).", self.number, self.worker.child.pid)

    def _fail(self, items: list[Item], reason: str) -> None:
        for item in items:
            if not item.result.done():
                item.result.set_exception(self._unavailable(reason))

    def _unavailable(self, reason: str) -> ServiceError:
        return ServiceError(503, f"Version {self.number} could not answer. {reason} Try again shortly.")
