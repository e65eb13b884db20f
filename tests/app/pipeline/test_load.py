"""The queue, deadlines and memory limits."""

import asyncio
import select
import sys
from dataclasses import asdict, replace

import pytest

from app.pipeline.limits import WaitingLimit
from model.config import DetectorConfig, Tiling
from model.store.versions import Store
from tests.support.pictures import PNG, encode, picture
from tests.support.service import Service, boxes_of, reply_on
from tests.support.spotter import SPEC, variant
from tests.support.waiting import wait_for

MIB = 1 << 20


@pytest.fixture(scope="module")
def tight(tmp_path_factory, spotter):
    """Small limits, and a model that tiles any image larger than its input."""
    store = Store(tmp_path_factory.mktemp("store"))
    variant(spotter, store.path(1), config=asdict(DetectorConfig(input=replace(SPEC, tiling=Tiling(1.0, 32)))))
    limits = {"max_queue": 8, "max_body_mib": 2, "memory_budget_mib": 8, "request_timeout": 3, "max_batch": 1}
    with Service(store.root, **limits) as service:
        yield service.serving(1)


def test_a_full_queue_refuses_before_the_body_and_probes_still_answer(tight):
    with tight.frozen_worker():
        accepted = [tight.begin() for _ in range(8)]
        tight.in_flight(8)
        assert reply_on(tight.begin(b"x", length=MIB))[0] == 503
        assert tight.detect().headers["Retry-After"] == "1"
        assert tight.http.get("/readyz").status_code == 200
    assert [reply_on(connection)[0] for connection in accepted] == [200] * 8


@pytest.mark.parametrize("why", ["left", "late"])
def test_abandoned_requests_never_reach_the_model(tight, why):
    before = tight.metric("detector_batch_size_sum")
    with tight.frozen_worker():
        connections = [tight.begin() for _ in range(5)]
        tight.in_flight(5)
        wait_for(lambda: tight.metric("detector_batch_size_sum") == before + 1)
        for connection in connections:
            assert why == "left" or reply_on(connection)[0] == 504
            connection.close()
        tight.in_flight(0)
    assert tight.detect().status_code == 200
    assert tight.metric("detector_batch_size_sum") == before + 2


def test_a_large_body_is_refused_from_its_header(tight):
    status, reply = reply_on(tight.begin(b"x", length=3 * MIB))
    assert status == 413
    assert "2 MiB" in reply["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
def test_a_chunked_body_far_beyond_a_memory_cap_gets_its_413(tight):
    import resource

    pid = tight.process.pid
    with open(f"/proc/{pid}/statm") as file:
        mapped = int(file.read().split()[0]) * resource.getpagesize()
    before = resource.prlimit(pid, resource.RLIMIT_AS, (mapped + 32 * MIB, resource.RLIM_INFINITY))
    try:
        assert tight.detect(bytes(MIB) for _ in range(128)).status_code == 413
    finally:
        resource.prlimit(pid, resource.RLIMIT_AS, before)


def test_uploads_under_way_share_one_budget(tight):
    under_way = [tight.begin(bytes(2 * MIB - 9), length=2 * MIB) for _ in range(3)]  # there is room for two
    status, body = reply_on(select.select(under_way, [], [], 60)[0][0])
    assert (status, "large uploads" in body["error"]) == (503, True)
    for connection in under_way:
        connection.close()
    wait_for(lambda: tight.detect().status_code == 200)


def test_decoding_waits_for_memory_and_small_images_pass_large_ones():
    order = []

    async def decode(reservoir, name, amount):
        async with reservoir.hold(amount):
            order.append(name)
            await asyncio.sleep(0)

    async def run():
        reservoir = WaitingLimit(100)
        await asyncio.gather(*(decode(reservoir, *job) for job in [("huge", 900), ("large", 70), ("small", 10)]))

    asyncio.run(run())
    assert order == ["huge", "small", "large"]


def test_tiles_find_a_speck_an_object_on_a_seam_and_one_larger_than_a_tile(tight):
    patches = {"red": (701, 33, 704, 36), "green": (120, 85, 140, 105), "blue": (200, 200, 600, 500)}
    (result,) = tight.detect(encode(picture((768, 576), **patches)), threshold=0).json()["results"]
    assert len(result["detections"]) == 3
    for name, slack in {"red": 1, "green": 1, "blue": 6}.items():
        assert boxes_of(result)[name] == pytest.approx(patches[name], abs=slack)


def test_tiles_count_against_the_queue_but_do_not_starve_a_small_request(tight):
    with tight.frozen_worker():
        large = tight.begin(encode(picture((3000, 2000))))
        tight.in_flight(6)
        small = tight.begin(PNG)
        tight.in_flight(7)
    assert reply_on(small)[0] == 200
    assert tight.metric("detector_images_in_flight") == 6
    assert reply_on(large)[0] == 200
