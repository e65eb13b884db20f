"""Faults of the store that a test can only cause from inside the process."""

import asyncio
import errno

from app.settings import Settings
from app.versions import refusals
from app.versions.registry import Registry
from app.worker.handle import Worker, WorkerError
from model.store import manifest
from model.store.watcher import Watcher


def follow(store, until):
    async def run():
        registry = Registry(Watcher(store.root), Settings(poll_seconds=0.01, default_model=False))
        model = registry.get(None)
        try:
            async with asyncio.timeout(180):
                while not until(model):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
            return model.live and model.live.version
        finally:
            await registry.stop()

    return asyncio.run(run())


def failing(function, errors):
    def call(*arguments):
        if errors:
            raise errors.pop()
        return function(*arguments)

    return call


def test_passing_read_errors_in_the_service_and_in_the_worker_are_outlived(store, monkeypatch):
    monkeypatch.setattr(refusals, "_FIRST_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(manifest, "sha256", failing(manifest.sha256, [OSError(errno.EIO, "I/O error")] * 3))
    monkeypatch.setattr(Worker, "start", failing(Worker.start, [WorkerError("Cannot load it: I/O error", True)]))
    assert follow(store, until=lambda model: model.live) == 1


def test_a_broken_version_is_tried_twice_and_does_not_cut_short_the_load_of_an_older_one(store, spotter, monkeypatch):
    store.publish(spotter)
    tried, start = [], Worker.start

    async def start_unless_broken(folder, *arguments):
        tried.append(folder.name)
        if folder.name == "2":
            raise WorkerError("It failed its self-test.", bad_version=True)
        return await start(folder, *arguments)

    monkeypatch.setattr(refusals, "_FIRST_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(Worker, "start", start_unless_broken)
    polls = iter(range(30, -1, -1))
    assert follow(store, until=lambda model: model.live and tried.count("2") >= 2 and not next(polls)) == 1
    assert sorted(tried) == ["1", "2", "2"]
