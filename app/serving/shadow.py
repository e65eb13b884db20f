"""Running a shadow on images that the live version has answered, while no client waits."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from app import logs
from app.errors import ServiceError
from app.logs import log
from app.serving.decoding import ImagePipeline
from app.serving.query import Upload
from app.serving.traffic import Traffic
from app.settings import MIB
from app.worker.admission import Job
from app.worker.loaded_version import LoadedVersion
from model.imaging.detections import Detections
from model.inference.agreement import Agreement
from model.inference.filtering import Filter
from model.store.routing import Trial

MEMORY_MIB = 160  # apart from the requests' budget: a shadow that is paused must hold nothing that they need
_LARGEST_FILE = 16 * MIB


class Shadow:
    """One trial against one live version. It takes one image at a time, and skips those that come meanwhile."""

    def __init__(
        self, trial: Trial, live: LoadedVersion, tried: LoadedVersion, traffic: Traffic, pipeline: ImagePipeline
    ) -> None:
        self.trial, self.live, self.tried = trial, live, tried
        self.agreement = Agreement(live.manifest.classes, tried.manifest.classes)
        self.skipped = 0
        self._traffic, self._pipeline = traffic, pipeline
        self._offered = 0
        self._task: asyncio.Task[None] | None = None

    def offer(self, upload: Upload, served: Detections, on_disagreement: Callable[[float], None]) -> None:
        """`served` are the live version's detections at its own thresholds."""
        self._offered += 1
        if not self.trial.takes(self._offered):
            return
        if (self._task and not self._task.done()) or len(upload.data) > _LARGEST_FILE:
            self.skipped += 1
        else:
            self._task = asyncio.create_task(self._compare(upload, served, on_disagreement))

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _compare(self, upload: Upload, served: Detections, on_disagreement: Callable[[float], None]) -> None:
        logs.subject.set(logs.Subject(self.tried.model, self.tried.number))
        await self._traffic.idle.wait()
        working = asyncio.create_task(self._detect(upload))
        try:
            while not working.done():
                await _until(self._traffic.busy, working)
                if not working.done():
                    with self.tried.paused():
                        await _until(self._traffic.idle, working)
            changes = self.agreement.add(served, working.result())
        except ServiceError as error:  # the version keeps count of its own failures
            log.debug("The shadow skips an image. %s", error)
            self.skipped += 1
            return
        finally:
            working.cancel()
        if differing := int(changes.lost.sum() + changes.gained.sum()):
            on_disagreement(differing / (len(changes.lost) + int(changes.gained.sum())))

    async def _detect(self, upload: Upload) -> Detections:
        opened = await self._pipeline.open([upload], self.tried.input)
        (found,) = await self._pipeline.detect(opened, self.tried, Job(time.monotonic()))
        return Filter().apply(found.detections, self.tried.manifest)


async def _until(event: asyncio.Event, task: asyncio.Task[Detections]) -> None:
    with contextlib.ExitStack() as held:
        held.callback((waiting := asyncio.create_task(event.wait())).cancel)
        await asyncio.wait([waiting, task], return_when=asyncio.FIRST_COMPLETED)
