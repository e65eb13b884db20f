"""Admission and the order of the queue, on a simulated clock."""

import asyncio
import itertools
import math
import random
import selectors
import time

import numpy as np
import pytest

from app.errors import ServiceError
from app.liveness import Liveness
from app.worker.admission import Admission, model_queue
from app.worker.feeder import Feeder
from app.worker.protocol import Runtime

PIXELS = np.zeros((1, 1, 3), np.uint8)


@pytest.fixture
def simulate(monkeypatch):
    """Runs `scenario(feeder)` on a loop that jumps to its next timer."""

    class Clock(selectors.DefaultSelector):
        now = 1000.0

        def select(self, timeout=None):
            self.now += timeout
            return []

    class Worker:
        seconds_paused = 0

        def __init__(self, seconds):
            self.runtime, self.exit = Runtime("onnx", "int8", None, "", 2, seconds), asyncio.Future()

        async def run(self, pixels, sizes, masks):
            await asyncio.sleep(len(pixels) * self.runtime.seconds_per_image)
            return ["found"] * len(pixels)

    async def main(capacity, scenario):
        admission = Admission(model_queue(10**6), 1 / capacity, 2)
        return await scenario(Feeder("detector", 1, Worker(1 / capacity), None, admission, 0.003))

    def run(capacity, scenario):
        clock = Clock()
        with (
            monkeypatch.context() as patch,
            asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as loop,
        ):
            patch.setattr(time, "monotonic", lambda: clock.now)
            return loop.run(main(capacity, scenario))

    return run


async def ask(feeder, patience=60, images=1, deadline=60):
    admitted, turns = False, asyncio.Semaphore(feeder.admission.turns)

    async def infer(job):
        async with turns:
            await feeder.infer(job, PIXELS, (1, 1))

    try:
        async with asyncio.timeout(patience):
            with feeder.admission.admit(images, deadline) as job:
                feeder.admission.resize(job, images, deadline)
                admitted = True
                await asyncio.gather(*(infer(job) for _ in range(images)))
    except ServiceError:
        return "failed" if admitted else "refused"
    except TimeoutError:
        return "late"
    return "answered"


async def flood(feeder, rate, seconds, **request):
    chance, asked, end = random.Random(0), [], time.monotonic() + seconds
    while time.monotonic() < end:
        asked.append(asyncio.create_task(ask(feeder, **request)))
        await asyncio.sleep(chance.expovariate(rate))
    return await asyncio.gather(*asked)


@pytest.mark.parametrize(("capacity", "patience"), [(1.6, 3), (1.6, 5), (12, 3), (12, 0.5)])
@pytest.mark.parametrize("load", [1.5, 4])
def test_under_overload_the_model_works_for_clients_that_still_wait(simulate, capacity, patience, load):
    outcomes = simulate(capacity, lambda feeder: flood(feeder, load * capacity, 60, patience=patience))
    assert outcomes.count("answered") >= 0.85 * capacity * 60
    assert "failed" not in outcomes
    if load == 4:  # a slight overload comes and goes, and is noticed each time by a client that gives up
        assert outcomes.count("refused") > 2 * outcomes.count("late")


@pytest.mark.parametrize(("decoding", "seconds"), [(None, 0.1), (0.002, 0.202), (1, 0.103)])
def test_an_image_waits_only_for_one_that_is_on_its_way_and_only_briefly(simulate, decoding, seconds):
    async def other(feeder):
        with feeder.admission.admit(1, 60) as job:
            await asyncio.sleep(decoding)
            await feeder.infer(job, PIXELS, (1, 1))

    async def scenario(feeder):
        began, others = time.monotonic(), asyncio.gather(*([other(feeder)] if decoding else []))
        await ask(feeder)
        took = time.monotonic() - began
        await others
        return took

    assert simulate(10, scenario) == pytest.approx(seconds)


def test_stated_deadlines_are_met_or_refused_at_once(simulate):
    outcomes = simulate(12, lambda feeder: flood(feeder, 48, 20, patience=1.1, deadline=1))
    assert set(outcomes) == {"answered", "refused"}
    assert outcomes.count("answered") >= 12 * 20


def test_a_burst_is_answered_whole_even_soon_after_an_overload(simulate):
    async def scenario(feeder):
        await flood(feeder, 6, 20, patience=3)
        await asyncio.sleep(1.1)
        return await asyncio.gather(*(ask(feeder) for _ in range(60)))

    assert simulate(1.6, scenario) == ["answered"] * 60


def test_clients_that_each_wait_for_their_reply_are_never_refused(simulate):
    async def client(feeder):
        return [await ask(feeder, patience=25) for _ in range(10)]

    outcomes = simulate(1.6, lambda feeder: asyncio.gather(*(client(feeder) for _ in range(32))))
    assert set(itertools.chain(*outcomes)) == {"answered"}


def test_patient_clients_and_one_with_many_images_get_their_share_of_an_overload(simulate):
    async def scenario(feeder):
        flooding = asyncio.create_task(flood(feeder, 48, 90, patience=3))
        await asyncio.sleep(3)
        patient = await ask(feeder, patience=15)
        while (many := await ask(feeder, patience=30, images=32)) == "refused":  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        assert not flooding.done()
        return patient, many

    assert simulate(12, scenario) == ("answered", "answered")


def test_more_images_than_the_deadline_allows_are_refused_at_once(simulate):
    assert simulate(1.6, lambda feeder: ask(feeder, images=32, deadline=10)) == "refused"


def test_if_the_task_that_feeds_the_model_dies_its_requests_and_liveness_fail(simulate):
    async def scenario(feeder):
        (liveness := Liveness()).watch(feeder.task, "The feeder")
        liveness.check()
        feeder.worker.run = None
        outcome = await ask(feeder, patience=math.inf)
        with pytest.raises(ServiceError, match="The feeder has died"):
            liveness.check()
        return outcome

    assert simulate(1, scenario) == "failed"
