"""The folder that holds one run: whether it can be resumed, and where earlier results go."""

import contextlib
import fcntl
import itertools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from model.errors import UserError
from model.files import write_atomically
from training.console import say
from training.engine.checkpoint import Checkpoint

FORMAT = 4


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "run.json"
        self.checkpoint = path / "checkpoint.safetensors"
        self.metrics = path / "metrics.csv"
        self.report = path / "report.html"
        self.board = path / "tensorboard"
        self.export = path / "export"
        self._finished = path / "finished"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"Another run is using {self.path}. Wait for it, or pass another --run-dir.") from None
            except OSError:  # some network filesystems have no locks
                pass
            yield

    def begin(self, settings: dict[str, Any]) -> bytes:
        """The checkpoint to resume from, or no bytes for a fresh start."""
        for leftover in self.path.glob(".partial-*"):
            leftover.unlink()
        present = [
            p
            for p in (self.config, self.checkpoint, self.metrics, self.report, self.board, self.export, self._finished)
            if p.exists()
        ]
        if present:
            try:
                return self._resumable(settings)
            except UserError as reason:
                kept = next(p for n in itertools.count(1) if not (p := self.path / "previous" / str(n)).exists())
                kept.mkdir(parents=True)
                for path in present:
                    shutil.move(path, kept)
                say(f"Starting afresh: {self.path} holds a run, but {reason}. Its results are kept in {kept}.")
        self._describe(settings)
        return b""

    def settings(self) -> dict[str, Any]:
        """Those of the unfinished run that is here, if any."""
        try:
            found = json.loads(self.config.read_bytes())
        except (OSError, ValueError):
            return {}
        return found if isinstance(found, dict) and not self._finished.exists() else {}

    def finish(self, outcome: str) -> None:
        write_atomically(self._finished, f"{outcome}\n".encode())

    def _resumable(self, settings: dict[str, Any]) -> bytes:
        if self._finished.exists():
            raise UserError("that run has finished")
        if not (earlier := self.settings()):
            raise UserError(f"its {self.config.name} cannot be read")
        is_migrating = settings.get("migrated") and not earlier.get("migrated")
        if not is_migrating and (changed := differences(earlier, settings)):
            raise UserError("the data has changed" if "data" in changed else f"settings differ: {', '.join(changed)}")
        if not self.checkpoint.exists():
            raise UserError("it stopped before its first checkpoint")
        content = self.checkpoint.read_bytes()
        checkpoint = Checkpoint.from_bytes(content)
        if settings["steps"] != earlier["steps"]:
            checkpoint.progress.reopen()
        if is_migrating and settings["data"] != earlier["data"]:  # its best score was taken on other labels
            checkpoint.progress.best_score = -1
        content = checkpoint.to_bytes()
        write_atomically(self.checkpoint, content)
        self._describe(settings)
        return content

    def _describe(self, settings: dict[str, Any]) -> None:
        write_atomically(self.config, json.dumps({"format": FORMAT, **settings}, indent=1).encode())


def differences(earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """More steps are no difference. Nor is a setting that the earlier run did not record: a later release added it."""
    changed = []
    for name, value in json.loads(json.dumps(now)).items():
        before = earlier.get(name, value)
        if isinstance(value, dict) and isinstance(before, dict):
            changed += differences(before, value)
        elif before > value if name == "steps" else before != value:
            changed.append(name)
    return changed
