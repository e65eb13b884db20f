"""What a GPU would run, with XLA on the CPU in its place."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from app.worker import warm_up
from model.config import DetectorConfig, InputSpec
from model.imaging import views
from model.inference import devices, float16, saved_model
from model.inference.loading import Loaded, fastest, load
from model.inference.self_test import self_test_input
from model.store.manifest import BadVersionError, verify
from tests.support.waiting import ROOT

_COMPILING = """
import sys
from pathlib import Path
from model.inference import saved_model, xla_cache
xla_cache.open_for("a card")
backend = saved_model.CompiledBackend.load(Path(sys.argv[1]), [(32, 32), (32, 64)])
for program in backend.programs(1)[:: int(sys.argv[2])]:
    backend.compile(program)
"""
FULL = tf.errors.ResourceExhaustedError(None, None, "OOM when allocating")
FAILING = tf.errors.InternalError(None, None, "CUDA_ERROR_LAUNCH_FAILED")


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr(devices, "choose", lambda wanted: None if wanted == "cpu" else "a card")


@pytest.mark.slow
def test_nothing_is_compiled_after_the_warm_up_for_200_images_of_random_sizes(spotter):
    spec, random, steps = InputSpec(96, 160, "tight"), np.random.default_rng(0), []
    manifest = verify(spotter).model_copy(update={"config": DetectorConfig(input=spec), "input_shapes": spec.shapes})
    backend = saved_model.CompiledBackend.load(spotter, spec.compiled_shapes)
    loaded = Loaded(backend, "tensorflow", "float32", "a card", "")
    warm_up.run(loaded, manifest, 2, True, pytest.fail, lambda: steps.append(None))
    assert len(backend.ready) == len(steps) == 2 * len(spec.compiled_shapes) == 8
    plans = [views.plan(spec, *random.integers(8, 3000, 2).tolist())[0] for _ in range(200)]
    assert len({view.shape for view in plans}) > 4
    for view in plans:
        pixels = np.zeros((random.integers(1, 3), *view.shape, 3), np.uint8)
        pixels[:, : view.size[0], : view.size[1], 0] = 255
        found = backend(pixels, [view.size] * len(pixels))
        assert [each.boxes.tolist() for each in found] == [[[0, 0, *view.size[::-1]]]] * len(pixels)
    assert len(backend.ready) == 8


@pytest.mark.parametrize("spec", [InputSpec(800, 1333, "tight"), InputSpec(600, 1000, "tight"), InputSpec()])
def test_a_few_shapes_hold_every_image(spec):
    needed = {views.plan(spec, *sides)[0].shape for n in range(1, 4000, 7) for sides in ((n, 1000), (1000, n))}
    assert len(spec.compiled_shapes) <= 5
    assert all(any(h >= shape[0] and w >= shape[1] for h, w in spec.compiled_shapes) for shape in needed)


@pytest.mark.slow
def test_a_restart_reuses_whole_programs_in_any_order_and_compiles_a_damaged_one_again(spotter, tmp_path):
    def start(order):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "a cache"), "TF_XLA_FLAGS": ""}
        subprocess.run([sys.executable, "-c", _COMPILING, spotter, order], cwd=ROOT, env=environment, check=True)
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("a cache/rcnn-serve/xla/*/*.pb")}

    whole, damaged = before = start("1")
    damaged.write_bytes(damaged.read_bytes()[:1000])
    after = start("-1")
    assert (after.keys(), after[whole]) == (before.keys(), before[whole])
    assert damaged.stat().st_size > 1000


def test_an_unusable_gpu_gives_way_to_the_cpu_unless_it_was_asked_for(spotter, monkeypatch):
    def choose(_):
        raise devices.UnusableGpuError("No kernel image is available.")

    monkeypatch.setattr(devices, "choose", choose)
    loaded = load(spotter, verify(spotter), precision="float16")
    assert (loaded.name, loaded.gpu) == ("onnx", None)
    assert loaded.reason.startswith("No kernel image is available. The CPU serves instead. float16 needs a GPU.")
    with pytest.raises(devices.UnusableGpuError):
        load(spotter, verify(spotter), device="gpu")


@pytest.mark.parametrize(
    ("fault", "words"), [("none", "asked for"), ("wrong", "self-test"), ("build", "TypeError"), ("run", "LAUNCH")]
)
def test_float32_takes_over_whatever_fails_in_float16(spotter, card, monkeypatch, fault, words):
    right = saved_model.SavedModelBackend(spotter)
    builds = {
        "none": lambda *_: right,
        "wrong": lambda *_: lambda pixels, sizes: right(0 * pixels, sizes),
        "build": raising(TypeError("half and float")),
        "run": lambda *_: raising(FAILING),
    }
    monkeypatch.setattr(float16, "build", builds[fault])
    loaded = load(spotter, verify(spotter), precision="float16", device="gpu")
    assert (loaded.precision, loaded.gpu) == ("float16" if fault == "none" else "float32", "a card")
    assert words in loaded.reason


@pytest.mark.parametrize(("error", "words"), [(FULL, "ran out of memory"), (FAILING, "LAUNCH_FAILED")])
def test_a_card_that_fails_after_its_probe_gives_way_unless_it_was_asked_for(spotter, card, monkeypatch, error, words):
    monkeypatch.setattr(saved_model.CompiledBackend, "load", raising(error))
    loaded = load(spotter, verify(spotter))
    assert (loaded.name, loaded.gpu, words in loaded.reason) == ("onnx", None, True)
    with pytest.raises(type(error)):
        load(spotter, verify(spotter), device="gpu")


def test_a_card_that_is_full_at_its_probe_gives_way(spotter, monkeypatch):
    monkeypatch.setattr(devices, "choose", raising(MemoryError()))
    assert load(spotter, verify(spotter)).reason.startswith("It ran out of memory. The CPU serves instead.")


def test_a_command_goes_on_when_the_card_fails_half_way(spotter, card, monkeypatch):
    manifest = verify(spotter)
    loaded, inputs = load(spotter, manifest), self_test_input(spotter, manifest.config.input)
    (before,) = loaded.backend(*inputs)
    monkeypatch.setattr(saved_model.CompiledBackend, "__call__", raising(FAILING))
    (after,) = loaded.backend(*inputs)
    assert (loaded.gpu, loaded.backend.current.gpu) == ("a card", None)
    assert after.boxes.tolist() == before.boxes.tolist() != []


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (
            tf.errors.InternalError(None, None, "Failed copying input tensor: Dst tensor is not initialized."),
            MemoryError,
        ),
        (tf.errors.ResourceExhaustedError(None, None, "OOM when allocating"), MemoryError),
        (tf.errors.InternalError(None, None, "CUDA_ERROR_LAUNCH_FAILED"), tf.errors.InternalError),
        (tf.errors.DataLossError(None, None, "not an sstable"), BadVersionError),
    ],
)
def test_a_full_or_failing_card_is_not_blamed_on_the_version(error, raised, monkeypatch):
    def fail(_):
        raise error

    monkeypatch.setattr(tf.saved_model, "load", fail)
    with pytest.raises(raised):
        saved_model.load_module(Path("any"))


def test_a_card_is_proven_at_the_versions_own_size_and_compiles_for_the_one_in_use(spotter, card):
    loaded = fastest(spotter, verify(spotter), spec=InputSpec(48, 64))
    assert loaded.backend.shapes == [(64, 64)]
