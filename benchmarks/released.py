"""The service in turns with that of the latest release, each with its own default model."""

import contextlib
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.commits import inside, unpack
from benchmarks.server import photo, service
from benchmarks.timing import interleaved, report, state

COMMIT = "6234519"


def run(version: Path, device: str) -> None:
    body, python = photo(500, 375), partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        old_store = Path(scratch, "old")
        with inside(unpack(COMMIT, Path(scratch, "tree"))):
            python([sys.executable, "-m", "model.bundled", old_store / "1"])
            old = stack.enter_context(service(old_store, device))
        new = stack.enter_context(service(version.parent, device))
        then, now = interleaved(5, *(partial(server.images_per_second, body, 8, 40) for server in (old, new)))
        report("`/detect`, 8 clients, the default model, images/s", now, COMMIT, then, rate=True)
        then, now = interleaved(41, *(partial(server.detect, body) for server in (old, new)))
        report("`/detect`, one client, ms", now, COMMIT, then)
        state("Resident then: web process, worker, MiB", ", ".join(f"{m:.0f}" for m in new.resident_mib()))
        state(f"The same for {COMMIT}, MiB", ", ".join(f"{m:.0f}" for m in old.resident_mib()))
