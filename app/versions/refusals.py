"""Which versions have failed their checks, and when each is tried again."""

import math
import time
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from app import metrics
from app.logs import log
from app.versions.stored_version import StoredVersion

Check = Literal["store", "files", "load", "model"]

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2, 300


@dataclass(frozen=True)
class _Refusal:
    stamp: str
    check: Check
    tries: int
    reason: str
    pause: float
    retry_at: float


class Refusals:
    """A refused version is tried again when its files change, and after a growing pause unless its fault is lasting."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._refusals: dict[int, _Refusal] = {}

    def add(self, version: int, stored: StoredVersion, check: Check, reason: str) -> None:
        earlier = self._refusals.get(version)
        is_new = earlier is None or earlier.reason != reason
        again = earlier is not None and earlier.stamp == stored.stamp
        pause = min(2 * earlier.pause, _LAST_RETRY_SECONDS) if earlier and again else _FIRST_RETRY_SECONDS
        # A runtime reports a read error as it does a broken model. Only a broken one fails alike twice.
        lasting = check == "model" and again and not is_new
        tries = earlier.tries + 1 if earlier and again and earlier.check == check else 1
        retry_at = math.inf if lasting else time.monotonic() + pause
        self._refusals[version] = _Refusal(stored.stamp, check, tries, reason, pause, retry_at)
        if is_new:
            log.warning("Version %d is refused. %s", version, reason)
            metrics.REFUSALS.labels(check).inc()
            metrics.event(self._model, "refusal")

    def clear(self, version: int) -> None:
        self._refusals.pop(version, None)

    def keep_only(self, versions: Container[int]) -> None:
        """So that a store that was away is tried afresh when it is back."""
        self._refusals = {number: refusal for number, refusal in self._refusals.items() if number in versions}

    def reason(self, version: int, stored: StoredVersion) -> str | None:
        refusal = self._refusals.get(version)
        return refusal.reason if refusal and refusal.stamp == stored.stamp else stored.error

    def confirmed(self, version: int) -> str | None:
        """The reason, once a second try has failed too. A store that is down says nothing about a version."""
        refusal = self._refusals.get(version)
        return refusal.reason if refusal and refusal.tries > 1 and refusal.check != "store" else None

    def holds(self, version: int, stored: StoredVersion, may_retry: bool) -> bool:
        refusal = self._refusals.get(version)
        if refusal is None or refusal.stamp != stored.stamp:
            return False
        return not may_retry or time.monotonic() < refusal.retry_at
