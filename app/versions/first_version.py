"""Giving an empty store its first version."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

from app.logs import log
from app.settings import Settings
from app.versions.state import State
from app.worker.process import run_to_end
from model.errors import UserError
from model.files import scratch_folder
from model.store.manifest import Manifest, verify
from model.store.versions import DEFAULT_NAME, StoredModel
from model.store.watcher import Snapshot, StoredVersion

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 30, 600


class FirstVersion:
    def __init__(self, state: State, store: StoredModel, settings: Settings) -> None:
        self.is_wanted = False
        self._model, self._changed = state.models[DEFAULT_NAME], state.changed
        self._store, self._settings = store, settings
        self._progress = "The store is empty, and the default model is being built."
        self._has_held_models = False
        self._scratch = contextlib.ExitStack()
        self._task: asyncio.Task[None] | None = None

    def offer(self, snapshot: Snapshot) -> None:
        """Only to a store that has always been empty: one that has become so has lost its mount."""
        named = [name for name in snapshot.models if name != DEFAULT_NAME]
        self._has_held_models |= bool(named) or self._model.has_held_versions
        self.is_wanted = (
            self._settings.default_model and snapshot.stands_for_default_model and not self._has_held_models
        )
        if not self._model.has_held_versions:
            self._model.why_empty = self._progress if self.is_wanted else self._why_not(snapshot, named)
        if self.is_wanted and not self._task:
            self._task = asyncio.create_task(self._provide())
            self._task.add_done_callback(lambda _: self._changed.set())

    async def stop(self) -> None:
        if self._task and self._task.cancel():
            await asyncio.wait([self._task])

    def _why_not(self, snapshot: Snapshot, named: list[str]) -> str:
        root = self._store.root
        if named:
            return f"The store has only named models. Ask for one of: {', '.join(named[:50])}."
        if not snapshot.stands_for_default_model:
            return f"There is no store at {root}. Check --store and DETECTOR_STORE, or publish a version there."
        return f"The store {root} is empty, and the default model is off. Publish one, or check the mount."

    async def _provide(self) -> None:
        built = await self._keep_trying()
        if not (built and self.is_wanted):
            self._task = None  # the store may be away only for a while
            self.clean_up()
            return
        folder, manifest = built
        try:
            if version := await asyncio.to_thread(self._store.publish_first, folder):
                log.info("Published the default model as version %d.", version)
            self.clean_up()
        except UserError as error:
            log.warning("%s The default model is served from %s instead.", error, folder)
            if not self._model.has_held_versions:
                self._model.unpublished, self._model.stored = folder, {1: StoredVersion("", manifest)}

    async def _keep_trying(self) -> tuple[Path, Manifest] | None:
        """None if the store gains a model first."""
        pause = _FIRST_RETRY_SECONDS
        while not self._has_held_models:
            try:
                folder = self._settings.default_model_dir or await self._build()
                return folder, await asyncio.to_thread(verify, folder)
            except (UserError, OSError) as error:
                self._progress = f"The store is empty, and the default model is not available. {error}"
                if self.is_wanted:
                    self._model.why_empty = self._progress
                log.error("%s Trying again in %d seconds.", self._progress, pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LAST_RETRY_SECONDS)
        return None

    def clean_up(self) -> None:
        self._scratch.close()

    async def _build(self) -> Path:
        log.info("The store is empty. Building the default model.")
        self.clean_up()
        folder = self._scratch.enter_context(scratch_folder(Path(tempfile.gettempdir()))) / "1"
        await run_to_end("app.worker.build", [folder], _show_progress)
        return folder


def _show_progress(line: str) -> None:
    (log.info if line.startswith(("Downloading", "Building")) else log.debug)("%s", line)
