"""Giving an empty store its first version."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from app.logs import log
from app.settings import Settings
from app.worker.children import run_to_end
from model.errors import UserError
from model.store.manifest import verify
from model.store.versions import Store

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 30, 600


class DefaultModel:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.status = "The store is empty, and the default model is being built."
        self.stand_in: Path | None = None  # where to serve it from, if the store cannot be written to
        self._settings = settings
        self._store = store
        self._scratch: Path | None = None
        self.is_wanted = True  # until the store has been seen with a version

    async def provide(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while self.is_wanted:
            try:
                folder = self._settings.default_model_dir or await self._build()
                await asyncio.to_thread(verify, folder)
                break
            except (UserError, OSError) as error:
                self.status = f"The store is empty, and the default model is not available. {error}"
                log.error("%s Trying again in %d seconds.", self.status, pause)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LAST_RETRY_SECONDS)
        try:
            if self.is_wanted and await asyncio.to_thread(self._store.publish_first, folder):
                log.info("Published the default model as version 1.")
            self.clean_up()
        except UserError as error:
            log.warning("%s The default model is served from %s instead.", error, folder)
            self.stand_in = folder

    def clean_up(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    async def _build(self) -> Path:
        log.info("The store is empty. Building the default model.")
        self.clean_up()
        self._scratch = Path(tempfile.mkdtemp(prefix="default-model-"))
        await run_to_end("app.worker.build", [self._scratch / "1"], _show_progress)
        return self._scratch / "1"


def _show_progress(line: str) -> None:
    (log.info if line.startswith(("Downloading", "Building")) else log.debug)("%s", line)
