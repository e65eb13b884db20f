"""A GPU's worker, with XLA on the CPU. `python -m` on this file is such a worker, whose card fails on request."""

import asyncio
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from app.settings import Settings
from app.worker import handle, warm_up
from model.inference import cuda, devices
from model.inference.failover import Loaded
from model.inference.saved_model import CompiledBackend, Program
from model.store.manifest import verify
from tests.support.service import Service
from tests.support.waiting import wait_for

MODULE = "tests.app.worker.test_gpu"


class Card(CompiledBackend):
    """Compiles a program each time that it is allowed to, and has no room for batches of 4."""

    def __init__(self, shapes):
        self.shapes, self.ready, self.allowed = shapes, set(), threading.Semaphore(1)

    def compile(self, program):
        if program not in self.ready:
            assert self.allowed.acquire(timeout=60)
            if program.rows == 4:
                raise MemoryError
            self.ready.add(program)

    def __call__(self, pixels, sizes):
        assert self.program_for(*pixels.shape[:3]) in self.ready
        return [len(pixels)] * len(pixels)

    def with_masks(self, pixels, sizes, pick):
        return [(found, pick(n, found)) for n, found in enumerate(self(pixels, sizes))]


def test_it_answers_from_the_first_program_and_the_cpu_while_the_rest_compile(spotter):
    manifest = verify(spotter)
    first, *_, last = shapes = manifest.config.input.compiled_shapes
    card = Card(shapes)
    loaded = Loaded(card, "tensorflow", "float32", "a card", "")
    loaded, _ = warm_up.run(loaded, manifest, 4, False, lambda: lambda pixels, _: ["cpu"] * len(pixels), pytest.fail)

    def batches(shape):
        return loaded.backend(np.zeros((3, *shape, 3), np.uint8), [shape] * 3)

    assert (batches(first), batches(last)) == ([1, 1, 1], ["cpu"] * 3)
    card.allowed.release(3 * len(shapes))
    wait_for(lambda: Program(2, last) in card.ready, "the programs")
    assert batches(first) == batches(last) == [2, 2, 1]
    outlined = loaded.backend.with_masks(np.zeros((3, *first, 3), np.uint8), [first] * 3, lambda position, _: position)
    assert outlined == [(2, 0), (2, 1), (1, 2)]


def start(folder, monkeypatch, fault, work, **settings):
    async def main():
        worker = await handle.Worker.start(folder, "detector/1", Settings(max_batch=1, **settings))
        try:
            return await work(worker)
        finally:
            await worker.stop()

    monkeypatch.setattr(handle, "MODULE", MODULE)
    monkeypatch.setenv("FAULT", str(fault))
    return asyncio.run(main())


async def red_box(worker):
    (found,) = await worker.run([np.full((96, 128, 3), (255, 0, 0), np.uint8)], [(96, 128)], [None])
    return found.boxes.tolist(), worker.runtime


@pytest.mark.slow
def test_a_card_that_fails_while_it_serves_costs_no_request_and_is_reported(spotter, tmp_path, monkeypatch):
    async def work(worker):
        before = await red_box(worker)
        (tmp_path / "broken").touch()
        return before, await red_box(worker)

    (boxes, before), (same, after) = start(spotter, monkeypatch, tmp_path / "broken", work)
    assert boxes == same == [[0, 0, 128, 96]]
    assert (before.gpu, after.gpu, after.backend) == ("a card", None, "onnx")
    assert after.reason.startswith("The GPU failed. RuntimeError: launch failed. The CPU serves instead.")


def test_a_card_that_crashes_its_worker_gives_way_unless_it_was_asked_for(spotter, monkeypatch):
    boxes, runtime = start(spotter, monkeypatch, "crash", red_box)
    assert (boxes, runtime.gpu) == ([[0, 0, 128, 96]], None)
    assert runtime.reason.startswith("The GPU failed. Its worker crashed with status 9")
    with pytest.raises(handle.WorkerError, match="crashed"):
        start(spotter, monkeypatch, "crash", red_box, device="gpu")


def test_deaths_that_are_far_apart_do_not_cost_the_card():
    deaths = handle.GpuDeaths()
    for seconds in (0, 1, 700, 701):
        deaths.record(seconds)
    assert not deaths.fault
    deaths.record(702)
    assert deaths.fault


@pytest.mark.slow
def test_a_card_whose_workers_keep_dying_gives_way(store, tmp_path):
    code = f"from app.worker import handle; handle.MODULE = '{MODULE}'; from app.__main__ import main; main()"
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{code}"')
    python.chmod(0o755)
    with Service(store.root, python=python, env={"FAULT": "none"}, max_batch=1) as service:
        for _ in range(3):
            assert service.serving(1).version(1)["device"].startswith("GPU")
            os.kill(service.worker, signal.SIGKILL)
            assert service.detect().status_code == 200
        assert service.version(1)["device"] == "CPU"
        assert "3 workers crashed or hung" in service.version(1)["reason"]


if __name__ == "__main__":
    from app.worker.__main__ import main

    def choose(wanted):
        if wanted != "cpu" and os.environ["FAULT"] == "crash":
            os._exit(9)
        return None if wanted == "cpu" else "a card"

    def call(self, *inputs, works=CompiledBackend.__call__):
        if Path(os.environ["FAULT"]).exists():
            raise RuntimeError("launch failed")
        return works(self, *inputs)

    cuda.driver, devices.choose, CompiledBackend.__call__ = object, choose, call
    main()
