"""Several devices and several workers give one device's update. A batch of three does not divide by two."""

import json
import signal
import socket

import huggingface_hub
import numpy as np
import pytest

from model.errors import LostWorkerError
from model.network import dinov2
from model.store.manifest import verify
from tests.support.hub import fetched
from tests.support.runs import Run, finish, patches
from training.reporting import metrics_file

pytestmark = pytest.mark.slow

SCHEDULE = ["--steps", 3, "--batch-size", 3, "--checkpoint-every", 1, "--learning-rate", 1e-4]


@pytest.fixture(scope="module")
def alone(tmp_path_factory, flags):
    return Run(tmp_path_factory.mktemp("alone"), *flags, *SCHEDULE)().checkpoint()


def assert_same_update(ours, theirs):
    for name in (name for name in theirs if name.startswith("momentum/")):
        assert np.linalg.norm(ours[name] - theirs[name]) < 1e-3 * np.linalg.norm(theirs[name]), name
        weights = name.replace("momentum/", "weights/")
        assert np.abs(ours[weights] - theirs[weights]).mean() < 1e-6


def cluster_of(count):
    """Each worker's TF_CONFIG."""
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}}) for n in range(count)]


def start(*runs, **variables):
    return [run.start(TF_CONFIG=own, **variables) for run, own in zip(runs, cluster_of(len(runs)), strict=True)]


def test_two_logical_devices(alone, flags, tmp_path):
    run = Run(tmp_path, *flags, *SCHEDULE)(LOGICAL_CPUS=2)
    assert "Training on 2 CPUs" in run.output
    assert_same_update(run.checkpoint(), alone)


def test_two_workers_end_when_one_is_killed_then_resume_outlast_a_pause_and_only_the_chief_writes(
    alone, flags, tmp_path
):
    chief, other = (Run(tmp_path / name, *flags, *SCHEDULE) for name in ("chief", "other"))

    killed, survivor = start(chief, other, DIE_INSIDE_CHECKPOINT=2)
    assert "Lost another worker" in finish(survivor, LostWorkerError.exit_code)
    finish(killed, -signal.SIGKILL)

    first, second = start(chief, other)
    for words in ("2 CPUs on 2 workers", "Resuming from step 1"):
        assert any(words in line for line in first.stdout)
    first.send_signal(signal.SIGSTOP)
    assert second.outlasts(11)  # longer than TensorFlow's own patience
    first.send_signal(signal.SIGCONT)
    finish(second)
    finish(first)
    assert_same_update(chief.checkpoint(), alone)
    assert (chief.store / "1").is_dir()
    assert not other.dir.exists()
    assert not other.store.exists()


def test_a_worker_that_waits_for_the_others_stops_at_sigterm(flags, tmp_path):
    waiting = Run(tmp_path, *flags).start(TF_CONFIG=cluster_of(2)[1])
    assert any("is waiting for the others" in line for line in waiting.stdout)
    waiting.send_signal(signal.SIGTERM)
    finish(waiting, 128 + signal.SIGTERM)


@pytest.fixture(scope="module")
def default_run(trunk_file, tmp_path_factory):
    """Name -> a run of the real default preset, whose only flag keeps the pictures small; and its variables."""
    fetched(dinov2.WEIGHTS)
    folder = tmp_path_factory.mktemp("default")
    flags = ["--data", patches(folder / "data", train=20, val=17), "--image-size", 96, "--cache-dir", folder / "cache"]
    variables = {"FULL_SIZE": 1, "HF_HUB_CACHE": huggingface_hub.constants.HF_HUB_CACHE}
    return lambda name: Run(folder / name, *flags), variables


@pytest.fixture(scope="module")
def default_alone(default_run):
    make, variables = default_run
    return make("alone")(**variables)


@pytest.mark.parametrize("way", ["devices", "workers"])
def test_a_whole_default_run_scores_as_on_one_device(way, default_run, default_alone):
    make, variables = default_run
    run = make(way)
    if way == "devices":
        run(LOGICAL_CPUS=2, **variables)
    else:
        chief, other = start(run, make("other"), **variables)
        finish(other)
        run.output = finish(chief)
    assert "Training on 2 CPUs" in run.output
    assert sum("map" in row for row in metrics_file.read(run.dir / "metrics.csv")) >= 3
    ours, theirs = (verify(each.store / "1") for each in (run, default_alone))
    assert (ours.config, ours.config.dinov2 is not None) == (theirs.config, True)
    assert theirs.metrics["map"] > 0.7
    assert ours.metrics["map"] == pytest.approx(theirs.metrics["map"], abs=0.03)
