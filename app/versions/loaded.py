"""The versions of one model that are loaded, or on their way in or out. It does not decide which."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Container, Coroutine
from typing import Any

from app import liveness, logs, metrics
from app.logs import log
from app.pipeline.runner import Runner
from app.settings import Settings
from app.versions.refusals import Refusals
from app.versions.stored_version import StoredVersion
from app.worker.handle import Worker, WorkerError
from model.store.manifest import BadVersionError
from model.store.storage import StoreError


class LoadedVersions:
    def __init__(self, name: str, settings: Settings, refusals: Refusals, on_change: Callable[[], None]) -> None:
        self.runners: list[Runner] = []  # two share a number if a version's files were replaced
        self.loading: dict[int, asyncio.Task[None]] = {}
        self._name, self._settings, self._refusals, self._on_change = name, settings, refusals, on_change
        self._folders: dict[Runner, contextlib.ExitStack] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def find(self, number: int, stored: StoredVersion | None) -> Runner | None:
        """The runner that can answer for these files."""
        manifest = stored.manifest if stored else None
        fitting = (each for each in self.runners if each.version == number and manifest in (None, each.manifest))
        return next((each for each in fitting if not each.failure), None)

    def load(self, number: int, stored: StoredVersion) -> None:
        """Start loading it, unless that is under way. It ends among the runners, or refused."""
        if number not in self.loading:
            self.loading[number] = self._start(self._load(number, stored), f"The task that loads version {number}")

    def keep_only(self, runners: Container[Runner | None], loads: Container[int | None]) -> None:
        """Abandon the other loads. The other runners finish their requests first."""
        for number in [number for number in self.loading if number not in loads]:
            log.info("Version %d is no longer wanted, and its load is abandoned.", number)
            self.loading.pop(number).cancel()
        for runner in [runner for runner in self.runners if runner not in runners]:
            self.runners.remove(runner)
            self._start(self._retire(runner), f"The task that unloads version {runner.version}")

    def is_empty(self) -> bool:
        return not (self.runners or self._tasks)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, *(runner.stop() for runner in self.runners), return_exceptions=True)

    def _start(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        self._tasks.add(task := liveness.watch(asyncio.create_task(work), name))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _load(self, number: int, stored: StoredVersion) -> None:
        async def restart() -> Worker:
            return (await stored.start_worker(folder, self._settings, expected=manifest))[1]

        logs.subject.set(logs.Subject(self._name, number))
        log.log(logging.DEBUG if self._refusals.reason(number, stored) else logging.INFO, "Loading version %d.", number)
        with contextlib.ExitStack() as held:
            try:
                folder = await asyncio.to_thread(lambda: held.enter_context(stored.hold()))
                beside = [runner.worker.runtime.precision for runner in self.runners]
                manifest, worker = await stored.start_worker(folder, self._settings, beside=beside)
            except StoreError as error:
                self._refusals.add(number, stored, "store", str(error))
            except BadVersionError as error:
                self._refusals.add(number, stored, "files", str(error))
            except WorkerError as error:
                self._refusals.add(number, stored, "model" if error.bad_version else "load", str(error))
            except Exception as error:  # one version's surprise must not stop the others
                log.exception("Loading version %d failed.", number)
                self._refusals.add(number, stored, "load", f"Loading it failed: {error!r}.")
            else:
                self._refusals.clear(number)
                runner = Runner(self._name, number, manifest, worker, restart, self._settings.batch_wait_ms / 1000)
                self.runners.append(runner)
                self._folders[runner] = held.pop_all()
                metrics.expect(self._name, number, manifest)
        if self.loading.get(number) is asyncio.current_task():
            del self.loading[number]
        self._on_change()

    async def _retire(self, runner: Runner) -> None:
        try:
            await runner.wait_until_idle()
        finally:
            await runner.stop()
            self._folders.pop(runner).close()
            if all(each.version != runner.version for each in self._folders):
                metrics.forget(self._name, runner.version)
