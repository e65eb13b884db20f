"""A version that can answer, as requests and the reconciler see it."""

import asyncio
import contextlib
from collections.abc import Iterator

import numpy as np

from app.worker.admission import Admission, Job
from app.worker.feeder import Feeder
from app.worker.protocol import Runtime
from model.config import InputSpec, Shape
from model.imaging.detections import Detections
from model.inference.masks import MaskChoice
from model.store.manifest import Manifest

_FAULTY = 3  # failures among its last images. One is not enough: an image can be at fault


class LoadedVersion:
    def __init__(self, manifest: Manifest, spec: InputSpec, feeder: Feeder, loaded_at: float) -> None:
        self.model, self.number, self.manifest, self.loaded_at = feeder.model, feeder.number, manifest, loaded_at
        self.input = spec  # as it is served, which may be at another size than the manifest's
        self.admission: Admission = feeder.admission
        self._feeder = feeder
        self._leases = 0
        self._idle = asyncio.Event()

    @property
    def runtime(self) -> Runtime:
        return self._feeder.worker.runtime

    @property
    def process_id(self) -> int:
        return self._feeder.worker.child.pid

    @property
    def has_worker(self) -> bool:
        """False while one that died is being replaced."""
        return self._feeder.has_worker

    @property
    def was_used(self) -> bool:
        return bool(self._feeder.recent)

    @property
    def failure(self) -> str | None:
        """Why it will never answer again."""
        return self._feeder.failure

    @property
    def fault(self) -> str | None:
        """Why it is unfit to be a canary or a shadow."""
        if self.failure:
            return f"Its worker cannot be restarted. {self.failure}"
        errors = [error for error in self._feeder.recent if error]
        if len(errors) >= _FAULTY:
            return f"It failed on {len(errors)} of its last {len(self._feeder.recent)} images. {errors[-1]}"
        return None

    async def infer(self, job: Job, pixels: np.ndarray, size: Shape, masks: MaskChoice | None) -> Detections:
        return await self._feeder.infer(job, pixels, size, masks)

    @contextlib.contextmanager
    def lease(self) -> Iterator[None]:
        """Keeps it loaded until the request that holds it is answered."""
        self._leases += 1
        self._idle.clear()
        self._feeder.worker.resume()
        try:
            yield
        finally:
            self._leases -= 1
            if not self._leases:
                self._idle.set()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Its worker takes no processor time, unless a client's request needs it."""
        if not self._leases:
            self._feeder.worker.pause()
        try:
            yield
        finally:
            self._feeder.worker.resume()

    async def wait_until_idle(self) -> None:
        if self._leases:
            await self._idle.wait()

    async def stop(self) -> None:
        await self._feeder.stop()
