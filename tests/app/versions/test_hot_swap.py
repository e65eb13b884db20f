import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest

from model.config import DetectorConfig, InputSpec
from model.store.versions import Store
from tests.support import spotter as spotters
from tests.support.pictures import PNG
from tests.support.service import Service, boxes_of, is_running
from tests.support.spotter import variant
from tests.support.waiting import wait_for

ADMIN = {"Authorization": "Bearer sesame"}


def test_swaps_under_load_fail_no_request_and_mix_no_versions(store, spotter):
    done, seen = threading.Event(), set()

    def client():
        while not done.wait(0.02):
            assert service.http.get("/readyz").status_code == 200
            reply = service.http.post("/detect", files=[("f", PNG)] * 5).raise_for_status().json()
            seen.update((reply["model_version"], *boxes_of(result)) for result in reply["results"])

    with Service(store.root) as service, ThreadPoolExecutor(3) as pool:
        first_worker = service.serving(1).worker
        clients = [pool.submit(client) for _ in range(3)]
        try:
            for number in (2, 3):
                config = asdict(DetectorConfig(input=InputSpec(64 * number, 64 * number)))
                variant(spotter, store.path(number), classes=[f"red{number}", "g", "b"], config=config)
                wait_for(lambda number=number: any(version == number for version, _ in set(seen)))
        finally:
            done.set()
        for finished in clients:
            finished.result()
        assert seen == {(1, "red"), (2, "red2"), (3, "red3")}
        assert (service.metric("detector_swaps_total"), service.metric("detector_active_version")) == (2, 3)
        wait_for(lambda: not is_running(first_worker), "the first worker to exit")


def test_the_old_version_finishes_what_it_accepted(store, spotter):
    with Service(store.root) as service, ThreadPoolExecutor(1) as pool:
        with service.serving(1).frozen_worker():
            waiting = pool.submit(service.detect)
            service.in_flight(1)
            store.publish(spotter)
            assert service.serving(2).detect().json()["model_version"] == 2
        assert waiting.result().json()["model_version"] == 1


def test_bad_versions_are_refused_with_their_reason_and_a_finished_copy_is_picked_up(store, spotter, tmp_path):
    reasons = {2: "truncated", 3: "variables.index is missing", 4: "format 2", 5: "self-test", 6: "wrong signature"}
    bad = Store(tmp_path)
    os.truncate(variant(spotter, bad.path(2)) / "saved_model.pb", 100)
    (variant(spotter, bad.path(3)) / "variables/variables.index").unlink()
    variant(spotter, bad.path(4), format=2)
    variant(spotter, bad.path(5), self_test=[{"box": [20, 10, 60, 40], "score": 0.5, "class_index": 0}])
    spotters.build(bad.path(6), lambda images, image_sizes: {"logits": image_sizes})
    for number in (2, 3, 4):
        bad.path(number).rename(store.path(number))

    with Service(store.root) as service:
        service.serving(1)
        for number in (5, 6):
            bad.path(number).rename(store.path(number))
        for number, reason in reasons.items():
            assert reason in service.refusal(number)
            service.logged(f"Version {number} is refused.*{reason}")
        assert service.metric("detector_versions_refused_total") == len(reasons)
        assert service.detect().json()["model_version"] == 1
        shutil.copy(spotter / "variables/variables.index", store.path(3) / "variables")
        service.serving(3)


def test_a_load_that_is_killed_for_memory_is_tried_again(store):
    with Service(store.root) as service:
        pid = wait_for(lambda: os.popen(f"pgrep -P {service.process.pid} -f app.worker").read().strip())
        os.kill(int(pid), signal.SIGKILL)
        assert "memory" in service.refusal(1)
        assert service.serving(1).detect().status_code == 200


def test_a_rollback_reaches_every_replica_and_survives_a_restart(store, spotter):
    store.publish(spotter)
    with Service(store.root, admin_token="sesame") as first, Service(store.root) as second:
        first.serving(2)
        second.serving(2)
        assert second.http.put("/models/active", json={"version": 1}, headers=ADMIN).status_code == 403
        assert first.http.put("/models/active", json={"version": 1}).status_code == 401
        assert first.http.put("/models/active", json={"version": 9}, headers=ADMIN).status_code == 404
        assert first.http.put("/models/active", json={"version": 1}, headers=ADMIN).json()["pinned"] == 1
        first.serving(1)
        second.serving(1)
    with Service(store.root, admin_token="sesame") as restarted:
        restarted.serving(1)
        (store.root / "pinned").write_text("7")
        wait_for(lambda: restarted.version(7).get("status") == "missing")
        assert restarted.detect().json()["model_version"] == 1
        restarted.http.put("/models/active", json={"version": "latest"}, headers=ADMIN)
        restarted.serving(2)


@pytest.mark.parametrize(("pin", "cause"), [(None, "default model is off"), ("7", "pinned version 7")])
def test_with_nothing_to_serve_it_is_live_but_unready_and_says_why(tmp_path, pin, cause):
    if pin:
        (tmp_path / "pinned").write_text(pin)
    with Service(tmp_path) as service:
        service.logged(cause)
        assert [service.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert cause in service.detect().json()["error"]
        assert cause in service.http.get("/models").json()["error"]
