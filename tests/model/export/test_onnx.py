"""A version's ONNX graphs: equal to the SavedModel, small, safe on every processor, and usable alone."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

from model.config import Dinov2Config, InputSpec
from model.errors import UserError
from model.export import calibration, kernels, onnx_graph, saved_model
from model.export.version import export, start_draft
from model.files import sha256
from model.imaging import images
from model.imaging.detections import unbatch
from model.inference import loading
from model.inference.backend import OUTPUTS
from model.inference.onnx import open_session
from model.network.detector import Detector
from model.presets import PRESETS
from model.store import weights
from model.store.manifest import VARIABLES, BadVersionError, Description, Int8, Provenance, verify
from tests.support import tiny
from tests.support.command import python, rcnn_serve
from tests.support.pictures import PNG
from tests.support.spotter import variant
from tests.support.waiting import ROOT

pytestmark = pytest.mark.slow

HEAD = replace(tiny.CASCADE.head, exclusive=True, verifier=True, probe=True)
CONFIG = replace(tiny.CASCADE, encoder=True, dinov2=Dinov2Config(layers=(1,)), head=HEAD)


def feed(count, height, width):
    pixels = np.random.default_rng(count).integers(0, 256, (count, height // 8, width // 8, 3), np.uint8)
    return pixels.repeat(8, 1).repeat(8, 2), [(height - 35 * n, width - 9 * n) for n in range(count)]


def spread(config):
    """A detector whose scores lie far apart, so that rounding does not decide their order."""
    keras.utils.set_random_seed(0)
    detector = Detector(config, 3)
    state = detector.state()
    state |= {name: state[name] * 20 for name in ("head.classifier.kernel", "rpn.objectness.kernel")}
    silent = [name for name in state if name.endswith(".kernel") and not state[name].any()]
    state |= {name: np.random.default_rng(0).normal(0, 0.05, state[name].shape) for name in silent}
    state |= {name: np.float32([1, 1, 0]) for name in state if name == "probe.covered"}
    detector.load(state | {name: value * 1.1 for name, value in state.items() if name.endswith(".scale")})
    return detector


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.classes[:10].tolist() == theirs.classes[:10].tolist() != []
        np.testing.assert_allclose(ours.scores[:10], theirs.scores[:10], atol=1e-4)
        np.testing.assert_allclose(ours.boxes[:10], theirs.boxes[:10], atol=2e-2)


@pytest.fixture(scope="module")
def detector():
    return spread(CONFIG)


@pytest.fixture(scope="module")
def version(detector, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "1"
    draft = start_draft(detector.state(), CONFIG, 3, images.decode(PNG), folder)
    draft.add_int8(calibration.measure(draft.graph, draft.state, [feed(1, 96, 128), feed(2, 96, 128)]))
    provenance = Provenance(origin="trained", preset="default")
    draft.seal(
        Description(classes=list("abc"), config=CONFIG, threshold=0.05, provenance=provenance), Int8(verdict="Kept.")
    )
    return folder


def load(folder, *choices):
    return loading.load(folder, verify(folder), *choices, device="cpu")


def test_float32_equals_tensorflow_at_every_shape_and_in_batches(version):
    ours, theirs = load(version, "onnx", "float32").backend, load(version, "tensorflow").backend
    for inputs in (feed(count, *shape) for count in (1, 2) for shape in CONFIG.input.shapes):
        assert_same(ours(*inputs), theirs(*inputs))


def test_sides_that_do_not_divide_by_the_stride_are_padded_as_in_tensorflow(version):
    ours, theirs = load(version, "onnx", "float32").backend, load(version, "tensorflow").backend
    assert_same(ours(*feed(1, 88, 104)), theirs(*feed(1, 88, 104)))


def test_the_int8_graph_loads_without_a_warning(version, capfd):
    onnxruntime.InferenceSession(version / "model-int8.onnx")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("preset", "pool"), [("paper", "max"), ("resnet50-fpn-v2", "align")])
def test_the_large_presets_shapes_convert(preset, pool):
    config = PRESETS[preset].config
    head = replace(config.head, pool=pool, pool_size=2, widths=(16,), candidates=60, detections=20)
    rpn = replace(config.rpn, candidates=700 if preset == "paper" else 50, proposals=20)
    trunk = "vgg16" if preset == "paper" else "resnet18"
    detector = spread(replace(config, trunk=trunk, neck_channels=16, input=InputSpec(96, 128), rpn=rpn, head=head))
    traced = saved_model.trace(detector.state(), detector.config, 3)
    session = kernels.session(onnx_graph.convert(traced.function, traced.variables), saved_model.values(traced))
    for pixels, sizes in (feed(2, 96, 128), feed(1, 160, 64)):
        ours = session.run(OUTPUTS, {"images": pixels, "image_sizes": np.int32(sizes)})
        theirs = traced.function(tf.constant(pixels), tf.constant(sizes))
        assert_same(unbatch(dict(zip(OUTPUTS, ours, strict=True))), unbatch({k: v.numpy() for k, v in theirs.items()}))


def test_a_graph_that_finds_something_else_makes_no_version(tmp_path, monkeypatch):
    def crossed(*traced):
        graph = convert(*traced)
        (classes,) = (node for node in graph.graph.node if node.output == ["classes"])
        classes.op_type = "BitwiseNot"
        return graph

    convert = onnx_graph.convert
    monkeypatch.setattr(onnx_graph, "convert", crossed)
    provenance = Provenance(origin="trained", preset="fast")
    description = Description(classes=list("abc"), config=tiny.CONFIG, threshold=0.05, provenance=provenance)
    with pytest.raises(UserError, match="ONNX graph does not work, so no version is made"):
        export(spread(tiny.CONFIG).state(), description, images.decode(PNG), tmp_path)
    assert not (tmp_path / "manifest.json").exists()


def test_int8_is_close_to_float32_and_does_not_depend_on_the_batch(version):
    rounded, exact = (load(version, "onnx", precision).backend for precision in ("int8", "float32"))
    pixels, sizes = feed(2, 96, 128)
    assert_same(rounded(pixels[1:], sizes[1:]), rounded(pixels, sizes)[1:])
    assert 0 < abs(rounded(pixels, sizes)[0].scores[0] - exact(pixels, sizes)[0].scores[0]) < 0.1


def test_the_runtime_fuses_the_layers_of_the_trunk_the_encoder_and_dinov2(version, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    onnxruntime.InferenceSession(version / "model-int8.onnx", options)
    nodes = onnx.load(tmp_path / "run.onnx", load_external_data=False).graph.node
    kinds = Counter(node.op_type for node in nodes if re.search("trunk|encoder", node.name))
    assert [kinds[kind] for kind in ("QLinearConv", "QLinearAdd", "QGemm", "Conv", "Gemm")] == [20, 8, 37, 0, 0]
    kinds = Counter(node.op_type for node in nodes if "dinov2.layer" in node.output[0])
    fused = ("QGemm", "MultiHeadAttention", "LayerNormalization", "Gelu", "Softmax", "Erf", "Gemm")
    assert [kinds[kind] for kind in fused] == [6, 1, 2, 1, 0, 0, 0]


def test_no_pair_of_int8_products_can_overflow_16_bits(version):
    tensors = onnx.load(version / "model-int8.onnx").graph.initializer
    peaks = [np.abs(onnx.numpy_helper.to_array(t)).max() for t in tensors if t.data_type == t.INT8 and len(t.dims) > 1]
    assert len(peaks) > 50
    assert 2 * 255 * int(max(peaks)) < 2**15


def test_the_weights_are_stored_once_and_read_back(version, detector):
    size = sum(path.stat().st_size for path in version.rglob("*") if path.is_file())
    assert size < 1.35 * (version / VARIABLES).stat().st_size
    stored = weights.read(version, verify(version))
    for name, value in detector.state().items():
        np.testing.assert_allclose(stored[name], value, rtol=2e-7, err_msg=name)


def test_int8_is_served_where_it_passes_its_self_test(version):
    assert (load(version).name, load(version).precision) == ("onnx", "int8")


def test_int8_that_gives_other_results_here_is_not_served(version, tmp_path):
    wrong = {"verdict": "Kept.", "self_test": [{"box": [0, 0, 1, 1], "score": 1, "class_index": 0}]}
    folder = variant(version, tmp_path / "1", int8=wrong)
    loaded = loading.fastest(folder, verify(folder), device="cpu")
    assert (loaded.precision, "int8 does not work on this processor" in loaded.reason) == ("float32", True)
    with pytest.raises(BadVersionError, match="self-test"):
        load(folder, "onnx", "int8")


def test_the_manuals_lines_run_on_an_exported_file_with_onnxruntime_alone(version, tmp_path):
    flags = ["export", "--model", version.parent, "--format", "onnx", "--out", "model.onnx"]
    assert rcnn_serve(*flags, cwd=tmp_path, without=["tensorflow"]).returncode == 0
    assert "exists already" in rcnn_serve(*flags, "--int8", cwd=tmp_path).stderr
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)[1]
    assert len([line for line in code.splitlines() if line]) <= 10
    (tmp_path / "street.jpg").write_bytes(PNG)
    lines = python(code, cwd=tmp_path, PYTHONPATH="").stdout.splitlines()
    expected = [each for each in verify(version).self_test if each.score >= 0.05]
    assert [line.split()[0] for line in lines[:5]] == ["abc"[each.class_index] for each in expected] != []
    assert float(lines[0].split()[1]) == pytest.approx(expected[0].score, abs=1e-4)


def test_an_exported_int8_file_is_small_and_describes_itself(version, tmp_path):
    copy = shutil.copytree(version, tmp_path / "version")
    rcnn_serve("export", "--model", copy, "--int8", "--out", "small.onnx", cwd=tmp_path).check_returncode()
    shutil.rmtree(copy)
    assert (tmp_path / "small.onnx").stat().st_size < 0.3 * (version / VARIABLES).stat().st_size
    metadata = open_session(tmp_path / "small.onnx").get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["classes"]), json.loads(metadata["input"])["long_side"]) == (list("abc"), 128)


def test_an_older_versions_graph_with_loops_is_converted_afresh_or_else_exported_with_a_note(version, tmp_path):
    def loops(name):
        return sum(node.op_type == "Loop" for node in onnx.load(tmp_path / name).graph.node)

    graph = onnx.load(version / "model.onnx", load_external_data=False)
    graph.graph.node.add(op_type="Loop")
    onnx.save(graph, tmp_path / "old.onnx")
    files = verify(version).files | {"model.onnx": sha256(tmp_path / "old.onnx")}
    older = variant(version, tmp_path / "1", format=3, files=files)
    shutil.copy(tmp_path / "old.onnx", older / "model.onnx")
    rcnn_serve("export", "--model", older, "--out", "new.onnx", cwd=tmp_path).check_returncode()
    result = rcnn_serve("export", "--model", older, "--out", "stored.onnx", cwd=tmp_path, without=["tensorflow"])
    assert (loops("new.onnx"), loops("stored.onnx"), "ONNX Runtime only" in result.stdout) == (0, 1, True)
