"""Following the store: which version should be served, and moving traffic to it."""

import asyncio
import contextlib
from dataclasses import replace

from app import metrics
from app.api.schemas import Models, Status, Version
from app.errors import ServiceError
from app.logs import log
from app.pipeline.runner import Runner
from app.settings import Settings
from app.versions import catalogue
from app.versions.catalogue import Listing, Refusals, Stored
from app.versions.default_model import DefaultModel
from app.worker.handle import Worker, WorkerError
from model.store.manifest import BadVersionError, verify
from model.store.versions import Store


class Switcher:
    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings.store)
        self._settings = settings
        self._active: Runner | None = None
        self._listing = Listing()
        self._loading: int | None = None
        self._refusals = Refusals()
        self._default = DefaultModel(settings)
        self._providing: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._look_now = asyncio.Event()
        self._reported: str | None = None

    def start(self) -> None:
        self._track(asyncio.create_task(self._follow()))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._active:
            await self._active.retire()
        self._default.clean_up()

    async def refresh(self) -> None:
        """Read the store now, and act on it soon."""
        await self._scan()
        self._look_now.set()

    def current(self) -> Runner:
        """The version for a new request. If its worker is being replaced, the request will wait for that."""
        if self._active is None or self._active.failure:
            raise ServiceError(503, f"No model is being served. {self._problem() or 'One is being loaded.'}")
        return self._active

    def ready(self) -> Runner:
        runner = self.current()
        if not runner.has_worker:
            raise ServiceError(503, f"The worker of version {runner.version} is being replaced.")
        return runner

    def describe(self) -> Models:
        active = self._active
        versions = {}
        for number, stored in self._listing.versions.items():
            error = self._refusals.reason(number, stored)
            status: Status = "loading" if number == self._loading else "refused" if error else "available"
            versions[number] = Version.of(number, status, error, stored.manifest)
        if active:
            versions[active.version] = Version.of(active.version, "active", None, active.manifest)
        if (pinned := self._listing.pinned) and pinned not in versions:
            versions[pinned] = Version.of(pinned, "missing", "It is pinned, but missing from the store.", None)
        return Models(
            active=active.version if active else None,
            pinned=pinned,
            error=self._problem(),
            versions=[versions[number] for number in sorted(versions)],
        )

    def _problem(self) -> str | None:
        """Why the version that should be served is not."""
        listing = self._listing
        if listing.error:
            return listing.error
        if listing.pinned and not (self._active and self._active.version == listing.pinned):
            stored = listing.versions.get(listing.pinned)
            reason = self._refusals.reason(listing.pinned, stored) if stored else "It is missing from the store."
            return reason and f"The pinned version {listing.pinned} cannot be served. {reason}"
        if self._active or self._loading:
            return None
        if listing.versions:
            newest = max(listing.versions)
            reason = self._refusals.reason(newest, listing.versions[newest])
            return reason and f"Version {newest} is refused. {reason}"
        if self._settings.default_model:
            return self._default.status
        return f"The store {self.store.root} is empty, and the default model is off. Publish one, or check the mount."

    def _track(self, task: asyncio.Task[None]) -> asyncio.Task[None]:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _follow(self) -> None:
        while True:
            self._look_now.clear()
            try:
                await self._scan()
                if await self._act():
                    continue  # a load takes a while, so look again before choosing the next
            except Exception:
                log.exception("Following the store failed. Trying again.")
            if (problem := self._problem()) not in (None, self._reported, self._default.status):
                log.warning("%s", problem)
            self._reported = problem
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._look_now.wait(), self._settings.poll_seconds)

    async def _scan(self) -> None:
        listing = await asyncio.to_thread(catalogue.scan, self.store, self._listing)
        if not listing.versions and self._default.stand_in:
            stand_in = await asyncio.to_thread(catalogue.look_at, self._default.stand_in, self._listing.versions.get(1))
            listing = replace(listing, versions={1: stand_in})
        self._listing = listing

    async def _act(self) -> bool:
        """Try the version that should be served, if it is not. Returns whether there was one to try."""
        if self._active and self._active.failure:
            log.error("Version %d cannot be restarted. %s", self._active.version, self._active.failure)
            self._activate(None)
        listing = self._listing
        if listing.error:
            return False
        if not (listing.versions or self._active or self._providing) and self._settings.default_model:
            self._providing = self._track(asyncio.create_task(self._default.provide()))
            self._providing.add_done_callback(lambda _: self._look_now.set())
        for number in [listing.pinned] if listing.pinned else sorted(listing.versions, reverse=True):
            stored = listing.versions.get(number)
            if stored is None:
                break
            is_active = self._active is not None and self._active.version == number
            if is_active and self._active and stored.manifest in (None, self._active.manifest):
                break
            if not self._refusals.holds(number, stored):
                await self._try(number, stored)
                return True
            if is_active:  # what replaced it on disk is broken, but the loaded one still works
                break
        return False

    async def _try(self, number: int, stored: Stored) -> None:
        try:
            manifest = await asyncio.to_thread(verify, stored.folder)
            self._loading = number
            log.info("Loading version %d.", number)
            worker = await Worker.start(stored.folder, self._settings, beside_another=self._active is not None)
        except BadVersionError as error:
            self._refusals.add(number, stored, "files", str(error), permanent=False)
        except WorkerError as error:
            self._refusals.add(number, stored, "model" if error.permanent else "load", str(error), error.permanent)
        else:
            self._refusals.clear(number)
            self._activate(Runner(number, stored.folder, manifest, worker, self._settings))
            log.info("Serving version %d on the %s (worker %d).", number, worker.device, worker.child.pid)
        finally:
            self._loading = None

    def _activate(self, runner: Runner | None) -> None:
        retired, self._active = self._active, runner
        metrics.ACTIVE_VERSION.set(runner.version if runner else 0)
        if retired:
            metrics.SWAPS.inc(runner is not None)
            self._track(asyncio.create_task(retired.retire()))
