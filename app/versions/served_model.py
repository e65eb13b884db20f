"""One model: following its store, and moving its traffic to the version that should have it."""

import asyncio
import contextlib

from app import liveness, metrics
from app.errors import ServiceError
from app.logs import log
from app.pipeline.runner import Runner
from app.settings import Settings
from app.versions import status
from app.versions.catalogue import Catalogue
from app.versions.default_model import DefaultModel
from app.versions.loaded import LoadedVersions
from model.store.versions import Store


class ServedModel:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self._settings = store, settings
        self._look_now = asyncio.Event()
        self.catalogue = Catalogue(store)
        self.loaded = LoadedVersions(settings, self.catalogue.refusals, self._look_now.set)
        self.live: Runner | None = None
        self._default = DefaultModel(store, settings)
        self._providing: asyncio.Task[None] | None = None
        self._following = liveness.watch(asyncio.create_task(self._follow()), "The task that follows the store")

    async def stop(self) -> None:
        tasks = [task for task in (self._following, self._providing) if task and task.cancel()]
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.loaded.stop()
        self._default.clean_up()

    async def refresh(self) -> None:
        """Read the store now, and act on it soon."""
        await self.catalogue.scan(self._default.stand_in)
        self._look_now.set()

    def current(self) -> Runner:
        """The version for a new request. If its worker is being replaced, the request will wait for that."""
        if self.live is None or self.live.failure:
            raise ServiceError(503, f"No model is being served. {self.problem() or 'One is being loaded.'}")
        return self.live

    def ready(self) -> Runner:
        runner = self.current()
        if not runner.has_worker:
            raise ServiceError(503, f"The worker of version {runner.version} is being replaced.")
        return runner

    def problem(self) -> str | None:
        off = f"The store {self.store.root} is empty, and the default model is off. Publish one, or check the mount."
        return status.problem(self.catalogue, self.live, self._default.status if self._settings.default_model else off)

    async def _follow(self) -> None:
        reported = None
        while True:
            self._look_now.clear()
            try:
                # Only what was loaded before this look may go live, so that a pin written during a load wins.
                candidates = list(self.loaded.runners)
                await self.catalogue.scan(self._default.stand_in)
                self._offer_default()
                self._steer(candidates)
            except Exception:
                log.exception("Following the store failed. Trying again.")
            if (problem := self.problem()) not in (None, reported, self._default.status):
                log.warning("%s", problem)
            reported = problem
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._settings.poll_seconds):
                    await self._look_now.wait()

    def _offer_default(self) -> None:
        """Only to a store that has always been empty: one that has become so has lost its mount."""
        if self.catalogue.has_held_versions:
            self._default.is_wanted = False
        elif self._settings.default_model and not (self._providing or self.catalogue.listing.error):
            self._providing = asyncio.create_task(self._default.provide())
            self._providing.add_done_callback(lambda _: self._look_now.set())

    def _steer(self, candidates: list[Runner]) -> None:
        if self.live and self.live.failure:
            log.error("Version %d cannot be restarted. %s", self.live.version, self.live.failure)
            self._go_live(None)
        waiting = [each.version for each in self.loaded.runners if each is not self.live and not each.failure]
        live = (self.live.version, self.live.manifest) if self.live else None
        wanted = self.catalogue.better_than(live, under_way=[*self.loaded.loading, *waiting])
        runner = None
        if wanted:
            stored = self.catalogue.listing.versions[wanted]
            fitting = (r for r in self.loaded.runners if r.version == wanted and stored.manifest in (None, r.manifest))
            runner = next((each for each in fitting if not each.failure), None)
            if runner is None:
                self.loaded.load(wanted, stored)
            elif runner in candidates:
                self._go_live(runner)
        self.loaded.keep_only(runners=[self.live, runner], loads=[wanted])

    def _go_live(self, runner: Runner | None) -> None:
        metrics.SWAPS.inc(bool(self.live and runner))
        metrics.ACTIVE_VERSION.set(runner.version if runner else 0)
        self.live = runner
        if runner:
            runtime = runner.worker.runtime
            log.info(
                "Serving version %d on the %s (worker %d), with %s in %s. %s",
                *(runner.version, runtime.device, runner.worker.child.pid),
                *(runtime.backend, runtime.precision, runtime.reason),
            )
