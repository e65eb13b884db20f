"""The GPU's path, with XLA on the CPU, on a model with every part that a default run can publish."""

from dataclasses import replace

import keras
import numpy as np
import pytest

from model.config import Backing, Dinov2Config, KeptHeads
from model.export.version import export
from model.imaging import images
from model.inference import devices, saved_model
from model.inference.loading import fastest
from model.inference.self_test import self_test_input
from model.network.detector import Detector
from model.store.manifest import Description, Provenance, verify
from tests.support import tiny
from tests.support.graphs import host_only_ops
from tests.support.pictures import PNG

pytestmark = pytest.mark.slow

CONFIG = replace(
    tiny.CASCADE,
    encoder=True,
    dinov2=Dinov2Config(layers=(1,)),
    head=replace(tiny.CASCADE.head, exclusive=True, verifier=True, probe=True),
    kept=(
        KeptHeads(2, (0,), dinov2=True, exclusive=True, verifier=True, probe=True, backs=(Backing(1, 2, (20, 40)),)),
    ),
    rivals=((1, (0,)),),
)


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    keras.utils.set_random_seed(0)
    state, random = Detector(CONFIG, 3).state(), np.random.default_rng(0)
    for name, value in state.items():
        if name.endswith(("head.classifier.kernel", "rpn.objectness.kernel")):
            state[name] = 20 * value  # scores lie far apart, so that rounding does not decide their order
        elif name.endswith("probe.covered"):
            state[name] = np.ones_like(value)
        elif name.endswith(".kernel") and not value.any():
            state[name] = random.normal(0, 0.05, value.shape)
    provenance = Provenance(origin="trained", preset="default")
    description = Description(classes=list("abc"), config=CONFIG, threshold=0.05, provenance=provenance)
    export(state, description, images.decode(PNG), folder := tmp_path_factory.mktemp("every-part") / "1")
    return folder


@pytest.fixture(autouse=True)
def card(monkeypatch):
    monkeypatch.setattr(devices, "choose", lambda wanted: None if wanted == "cpu" else "a card")


def test_every_op_has_a_gpu_kernel(version):
    module = saved_model.load_module(version)
    assert not host_only_ops(module.signatures[saved_model.DEFAULT_SIGNATURE])


def test_a_padded_batch_under_xla_finds_what_the_cpu_finds(version):
    manifest = verify(version)
    pixels, sizes = self_test_input(version, CONFIG.input)
    inputs = np.concatenate([pixels, pixels[:, ::-1], 255 - pixels]), sizes * 3
    on_gpu, on_cpu = (fastest(version, manifest, device=device) for device in ("gpu", "cpu"))
    assert (on_gpu.gpu, on_cpu.name) == ("a card", "onnx")
    for ours, theirs in zip(on_gpu.backend(*inputs), on_cpu.backend(*inputs), strict=True):
        assert ours.classes[:5].tolist() == theirs.classes[:5].tolist() != []
        np.testing.assert_allclose(ours.scores[:5], theirs.scores[:5], atol=1e-3)
        np.testing.assert_allclose(ours.boxes[:5], theirs.boxes[:5], atol=0.1)


def test_float16_passes_the_self_test(version):
    loaded = fastest(version, verify(version), precision="float16", device="gpu")
    assert (loaded.precision, loaded.reason) == ("float16", "float16 was asked for.")
