"""One loaded version: its batcher, and a worker that is replaced if it dies or hangs."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from app import metrics
from app.errors import ServiceError
from app.logs import log
from app.pipeline.batcher import Batcher, Item
from app.settings import Settings
from app.worker.handle import Worker, WorkerError
from model.config import Shape
from model.imaging.detections import Detections
from model.store.manifest import Manifest


class Runner:
    def __init__(self, version: int, folder: Path, manifest: Manifest, worker: Worker, settings: Settings) -> None:
        self.version, self.manifest, self.max_batch = version, manifest, worker.max_batch
        self.failure: str | None = None  # set for good if no new worker would start
        self._folder, self._worker, self._settings = folder, worker, settings
        self._batcher = Batcher(worker.max_batch, settings.batch_wait_ms / 1000)
        self._leases = 0
        self._idle = asyncio.Event()
        self._task = asyncio.create_task(self._serve())

    @property
    def has_worker(self) -> bool:
        return not self._worker.exit.done()

    @contextlib.contextmanager
    def lease(self) -> Iterator["Runner"]:
        """Keeps this version loaded until the request that holds it is answered."""
        self._leases += 1
        self._idle.clear()
        try:
            yield self
        finally:
            self._leases -= 1
            if not self._leases:
                self._idle.set()

    async def infer(self, pixels: np.ndarray, size: Shape) -> Detections:
        if self.failure:
            raise self._unavailable(self.failure)
        return await self._batcher.submit(pixels, size)

    async def retire(self) -> None:
        try:
            if self._leases:
                await self._idle.wait()
        finally:
            self._task.cancel()
            await asyncio.wait([self._task])
            await self._worker.stop()

    async def _serve(self) -> None:
        while not self.failure:
            batch = asyncio.create_task(self._batcher.next_batch())
            try:
                await asyncio.wait([batch, self._worker.exit], return_when=asyncio.FIRST_COMPLETED)
            finally:
                batch.cancel()
            if batch.done():
                await self._run(batch.result())
            if not self.has_worker:
                await self._replace_worker()

    async def _run(self, batch: list[Item]) -> None:
        began = time.monotonic()
        metrics.BATCH_SIZE.observe(len(batch))
        for item in batch:
            metrics.QUEUE_SECONDS.observe(began - item.arrived)
        try:
            results = await self._worker.run([item.pixels for item in batch], [item.size for item in batch])
        except WorkerError as error:
            log.warning("Version %d failed on a batch of %d. %s", self.version, len(batch), error)
            self._fail([item for item in batch if item.retried], str(error))
            self._batcher.retry(batch)
            return
        metrics.MODEL_SECONDS.observe(time.monotonic() - began)
        for item, found in zip(batch, results, strict=True):
            if not item.result.done():
                item.result.set_result(found)

    async def _replace_worker(self) -> None:
        log.warning("The worker of version %d is gone. Starting another.", self.version)
        metrics.WORKER_RESTARTS.inc()
        await self._worker.stop()
        try:
            self._worker = await Worker.start(self._folder, self._settings)
        except WorkerError as error:
            self.failure = str(error)
            self._fail(self._batcher.drain(), self.failure)
        else:
            log.info("Version %d is back (worker %d).", self.version, self._worker.child.pid)

    def _fail(self, items: list[Item], reason: str) -> None:
        for item in items:
            if not item.result.done():
                item.result.set_exception(self._unavailable(reason))

    def _unavailable(self, reason: str) -> ServiceError:
        return ServiceError(503, f"Version {self.version} could not answer. {reason} Try again shortly.")
