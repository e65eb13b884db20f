"""Loading and unloading versions in the background. It does not decide which."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from app import logs, metrics
from app.limits import RejectingLimit
from app.liveness import Liveness
from app.logs import log
from app.settings import Settings
from app.versions.refusal import Check, refuse
from app.versions.state import ModelState, State
from app.worker.admission import Admission, model_queue
from app.worker.feeder import Feeder
from app.worker.handle import GpuDeaths, Worker, WorkerError
from app.worker.loaded_version import LoadedVersion
from model.inference.sizes import resized
from model.store.manifest import BadVersionError, Manifest, verify
from model.store.storage import StoreError
from model.store.versions import StoredModel
from model.store.watcher import Watcher


class Loader:
    def __init__(self, state: State, watcher: Watcher, settings: Settings, liveness: Liveness) -> None:
        self._state, self._watcher, self._settings, self._liveness = state, watcher, settings, liveness
        self._loads: dict[tuple[ModelState, int], asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._folders: dict[LoadedVersion, contextlib.ExitStack] = {}  # a bucket's copy lasts as long as its workers
        self._queues: dict[str, RejectingLimit] = defaultdict(partial(model_queue, settings.max_queue))
        metrics.IN_FLIGHT.set_function(lambda: sum(queue.used for queue in self._queues.values()))

    def load(self, model: ModelState, number: int) -> None:
        """It ends among the loaded versions, or refused."""
        model.loading.add(number)
        work = self._load(model, number, model.stored[number].stamp, model.unpublished)
        self._loads[model, number] = self._start(work, f"The task that loads version {number}")

    def abandon(self, model: ModelState, number: int) -> None:
        log.info("Version %d is no longer wanted, and its load is abandoned.", number)
        model.loading.remove(number)
        self._loads.pop((model, number)).cancel()

    def unload(self, model: ModelState, version: LoadedVersion) -> None:
        """It finishes its requests first."""
        model.loaded.remove(version)
        self._start(self._unload(version), f"The task that unloads version {version.number}")

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, *(version.stop() for version in self._folders), return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        self._tasks.add(task := self._liveness.watch(asyncio.create_task(work), name))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _load(self, model: ModelState, number: int, stamp: str, folder: Path | None) -> None:
        logs.subject.set(logs.Subject(model.name, number))
        log.log(logging.DEBUG if model.refusal(number) else logging.INFO, "Loading version %d.", number)
        try:
            version = await self._bring_up(model, number, folder)
        except StoreError as error:
            self._refuse(model, number, stamp, "store", str(error))
        except BadVersionError as error:
            self._refuse(model, number, stamp, "files", str(error))
        except WorkerError as error:
            self._refuse(model, number, stamp, "model" if error.bad_version else "load", str(error))
        except Exception as error:  # one version's surprise must not stop the others
            log.exception("Loading version %d failed.", number)
            self._refuse(model, number, stamp, "load", f"Loading it failed: {error!r}.")
        else:
            model.refusals.pop(number, None)
            model.loaded.append(version)
            metrics.introduce_version(model.name, number, version.manifest)
        if self._loads.get((model, number)) is asyncio.current_task():
            del self._loads[model, number]
            model.loading.remove(number)
        self._state.changed.set()

    async def _bring_up(self, model: ModelState, number: int, folder: Path | None) -> LoadedVersion:
        store, another_is_serving = self._watcher.store(model.name), bool(model.loaded)
        with contextlib.ExitStack() as held:
            path = folder or await asyncio.to_thread(lambda: held.enter_context(store.hold(number)))
            manifest, worker = await self._start_worker(store, number, path, another_is_serving)
            deaths = GpuDeaths()

            async def restart() -> Worker:
                if feeder.worker.runtime.gpu:
                    deaths.record(self._state.clock())
                return (await self._start_worker(store, number, path, expected=manifest, gpu_fault=deaths.fault))[1]

            admission = Admission(self._queues[model.name], worker.runtime.seconds_per_image, worker.runtime.max_batch)
            feeder = Feeder(model.name, number, worker, restart, admission, self._settings.batch_wait_ms / 1000)
            self._liveness.watch(feeder.task, f"The task that feeds version {number}")
            spec = resized(manifest, self._settings.image_size).config.input
            version = LoadedVersion(manifest, spec, feeder, self._state.clock())
            self._folders[version] = held.pop_all()
            return version

    async def _start_worker(
        self,
        store: StoredModel,
        number: int,
        folder: Path,
        another_is_serving: bool = False,
        expected: Manifest | None = None,
        gpu_fault: str = "",
    ) -> tuple[Manifest, Worker]:
        """Every worker starts here, so none answers from files that differ from their checksums."""
        before = await asyncio.to_thread(store.stamp, number)
        manifest = await asyncio.to_thread(verify, folder)
        if expected not in (None, manifest):
            raise BadVersionError("Its files were replaced by those of another model.")
        worker = await Worker.start(folder, f"{store.name}/{number}", self._settings, another_is_serving, gpu_fault)
        try:
            if await asyncio.to_thread(store.stamp, number) != before:
                raise BadVersionError("Its files changed while it was being loaded.")
        except BaseException:
            await worker.stop()
            raise
        return manifest, worker

    def _refuse(self, model: ModelState, number: int, stamp: str, check: Check, reason: str) -> None:
        earlier = model.refusals.get(number)
        model.refusals[number] = refuse(earlier, stamp, check, reason, self._state.clock())
        if earlier is None or earlier.reason != reason:
            log.warning("Version %d is refused. %s", number, reason)
            metrics.REFUSALS.labels(check).inc()
            metrics.event(model.name, "refusal")

    async def _unload(self, version: LoadedVersion) -> None:
        try:
            await version.wait_until_idle()
        finally:
            await version.stop()
            self._folders.pop(version).close()
            if all((each.model, each.number) != (version.model, version.number) for each in self._folders):
                metrics.forget(version.model, version.number)
