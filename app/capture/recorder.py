"""What the request path calls, and the thread that does the work."""

import math
import random
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from app.capture import labelme, repeats, sampling
from app.capture.dataset import Record
from app.capture.folder import CaptureFolder
from app.capture.sampling import Backlog, Candidate
from app.logs import log
from model.imaging.detections import Detections
from model.imaging.images import ImageTooLargeError
from model.store.manifest import Description

Outcome = Literal["saved", "repeat", "busy", "full", "too_large", "failed"]

_DAY = 86_400
CLOSING_SECONDS = 3
_WARNING_SECONDS = 600


class Capture:
    """`count` hears what became of each sampled image. The thread works for `duty` of one core's time at most."""

    def __init__(
        self,
        folder: Path,
        limit_bytes: int,
        share: float,
        count: Callable[[Outcome], object] = lambda outcome: None,
        duty: float = 0.02,
    ) -> None:
        self._folder, self._backlog = CaptureFolder(folder, limit_bytes), Backlog()
        self._share, self._count, self._duty = share, count, duty
        self._warned = -math.inf
        self._thread = threading.Thread(target=self._work, name="capture", daemon=True)  # a disk may hang
        self._thread.start()

    def offer(
        self,
        data: bytes,
        found: Detections,
        model: str,
        version: int,
        description: Description,
        disagreement: float = 0,
    ) -> None:
        """Never waits and never raises.

        `data` is the file as sent, and `found` its detections before any filter. `disagreement` is the share of the
        boxes that a shadow gained or lost.
        """
        try:
            uncertainty = sampling.uncertainty(found, description)
            candidate = Candidate(data, found, model, version, description, uncertainty, disagreement, time.time())
            # One draw decides both whether it is sampled and its place in the backlog.
            rank = random.random() / sampling.weight(candidate)
            if rank >= self._share:
                return
            if len(data) > sampling.MAX_WAITING_BYTES:
                self._count("too_large")
                return
            for _ in range(self._backlog.put(rank, candidate)):
                self._count("busy")
        except Exception as error:
            self._warn(error)

    def close(self) -> None:
        """Saves what waits, for a few seconds at most."""
        self._backlog.close()
        self._thread.join(CLOSING_SECONDS)

    def _work(self) -> None:
        try:
            self._folder.refresh()
            self._folder.trim()
        except Exception as error:
            self._warn(error)
        while candidate := self._backlog.take():
            began = time.thread_time()
            try:
                outcome = self._save(candidate)
            except ImageTooLargeError:
                outcome = "too_large"
            except Exception as error:
                outcome = "failed"
                self._warn(error)
            del candidate
            self._count(outcome)
            self._backlog.closed.wait((time.thread_time() - began) * (1 / self._duty - 1))

    def _save(self, candidate: Candidate) -> Outcome:
        preview = labelme.decode(candidate.data, lambda width, height: 8 * repeats.SIDE / min(width, height))
        self._folder.refresh()
        saved = [record.scene for record in self._folder.dataset(candidate.model).records.values()]
        if repeats.is_repeat(preview, candidate, saved):
            return "repeat"
        files = labelme.files(candidate, preview)
        # Twice the weight is worth a day's age, so the folder follows the traffic and keeps the hard cases longer.
        priority = candidate.time + _DAY * math.log2(sampling.weight(candidate))
        record = Record.of(files, priority, repeats.Scene.of(preview, candidate))
        return "saved" if self._folder.add(candidate.model, files, record) else "full"

    def _warn(self, error: Exception) -> None:
        if time.monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = time.monotonic()
            log.warning("Capturing in %s failed, which affects no request: %s", self._folder.root, error)
