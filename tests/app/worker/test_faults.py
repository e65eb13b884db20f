"""Workers and services that die, hang or are told to stop."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.pictures import PNG, encode, picture
from tests.support.service import Service, is_running, reply_on
from tests.support.spotter import POISON
from tests.support.waiting import ROOT, wait_for

pytestmark = pytest.mark.slow


def test_a_worker_that_dies_or_hangs_is_replaced_and_its_request_retried(store):
    with Service(store.root, worker_timeout=2) as service, ThreadPoolExecutor(1) as pool:
        service.serving(1)
        for restarts, ending in enumerate((signal.SIGKILL, signal.SIGSTOP), 1):
            worker = service.worker
            os.kill(worker, signal.SIGSTOP)
            waiting = pool.submit(service.detect)
            service.in_flight(1)
            os.kill(worker, ending)
            assert waiting.result().status_code == 200
            assert not is_running(worker)
            assert service.metric("detector_events_total", event="worker_restart") == restarts


def test_an_image_that_breaks_the_model_fails_alone(service):
    poisoned = picture()
    poisoned.putpixel((0, 0), POISON)
    with ThreadPoolExecutor(4) as pool, service.frozen_worker():
        replies = [pool.submit(service.detect, data) for data in (PNG, PNG, encode(poisoned), PNG)]
        service.in_flight(4)
    assert [reply.result().status_code for reply in replies] == [200, 200, 503, 200]


def test_no_worker_outlives_a_killed_service(store):
    with Service(store.root) as service:
        workers = [service.serving(1).worker]
        if sys.platform == "linux":  # even one that is frozen before it has run a line
            store.publish(store.path(1))
            workers.append(service.worker_of(2))
            os.kill(workers[1], signal.SIGSTOP)
        service.process.kill()
        assert wait_for(lambda: not any(map(is_running, workers)), "the workers to exit")


def test_sigterm_finishes_accepted_requests_despite_a_stalled_upload_then_exits_0(store):
    with Service(store.root, upload_timeout=1) as service:
        with service.serving(1).frozen_worker():
            accepted, stalled = [service.begin() for _ in range(6)], service.begin(PNG[:9], len(PNG))
            service.in_flight(6)
            service.process.terminate()
            assert reply_on(stalled)[0] == 408
        assert [reply_on(connection)[0] for connection in accepted] == [200] * 6
        assert service.process.wait(60) == 0


def test_asking_for_a_gpu_without_one_exits_with_the_cause(store):
    command = [sys.executable, "-m", "app", "--device", "gpu", "--port", "0", "--store", store.root]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, env=environment, check=False, timeout=120
    )
    assert result.returncode == 1
    assert "finds no GPU: CUDA_VISIBLE_DEVICES hides them all" in result.stderr


def test_the_service_answers_while_the_gpu_is_being_probed(tmp_path):
    (tmp_path / "tensorflow.py").write_text("import signal; signal.pause()")
    with Service(tmp_path / "store", device="gpu", env={"PYTHONPATH": str(tmp_path)}) as service:
        assert service.http.get("/healthz").status_code == 200
    assert service.process.returncode == 0


def test_choices_that_contradict_each_other_exit_at_once(store):
    command = [sys.executable, "-m", "app", "--backend", "tensorflow", "--precision", "int8", "--store", store.root]
    result = subprocess.run(
        [*command, "--port", "0"], capture_output=True, text=True, cwd=ROOT, check=False, timeout=120
    )
    assert (result.returncode, "int8 runs under ONNX Runtime only" in result.stderr) == (1, True)
