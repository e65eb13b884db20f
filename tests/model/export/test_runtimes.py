"""Exported files find in OpenVINO and LiteRT what `predict` finds, for the default model and a trained kind of one."""

import json
import re
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image

from model import bundled
from model.config import Backing, Dinov2Config, KeptHeads
from model.export.__main__ import main
from model.export.version import start_draft
from model.imaging import images
from model.imaging.detections import pairwise_iou
from model.inference.self_test import self_test_input
from model.network.detector import Detector
from model.store import weights
from model.store.manifest import Int8, verify
from tests.support.command import python, rcnn_serve
from tests.support.waiting import ROOT
from training.methods import kept_heads

pytestmark = pytest.mark.slow

# Each runtime has a process of its own. Without its telemetry's module, OpenVINO reports to nobody.
OPENVINO = """
import sys; sys.modules["openvino_telemetry"] = None
import json, numpy as np, openvino
from PIL import Image

model = openvino.Core().read_model("model.onnx")
meta = {name: json.loads(model.get_rt_info(["framework", name]).astype(str)) for name in ("classes", "thresholds")}
pixels = np.array(Image.open("street.jpg"))
if is_fixed:
    model.reshape(dict(images=[1, *pixels.shape], image_sizes=[1, 2]))
run = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
found = run({"images": pixels[None], "image_sizes": np.int32([pixels.shape[:2]])})
for box, score, index in zip(found["boxes"][0], found["scores"][0], found["classes"][0]):
    if score >= meta["thresholds"][index]:
        print(meta["classes"][index], score, box)
"""
ONNX_RUNTIME, LITERT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def default(trunk_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("default") / "1"
    python("from model.bundled.__main__ import main; main()", folder, cwd=folder.parent).check_returncode()
    return folder


@pytest.fixture(scope="module")
def trained(default, tmp_path_factory):
    """The default model with the parts that a run adds. Their weights are random, and too small to blind it."""
    manifest, folder = verify(default), tmp_path_factory.mktemp("trained") / "1"
    head = replace(manifest.config.head, exclusive=True, verifier=True, probe=True)
    config, random = replace(manifest.config, dinov2=Dinov2Config(layers=(1,)), head=head), np.random.default_rng(0)
    person, bicycle = map(manifest.classes.index, ("person", "bicycle"))
    kept = KeptHeads(len(manifest.classes), (), is_default=True, backs=(Backing(person, person, (30, 60)),))
    config = replace(config, kept=(kept,), rivals=((bicycle, (person,)),))
    shapes = Detector(config, len(manifest.classes)).weight_shapes()
    state = {name: random.normal(name.endswith(".gain"), 0.005, shape) for name, shape in shapes.items()}
    state |= weights.read(default, manifest) | {"verifier.classifier.bias": np.full(len(manifest.classes), 4.0)}
    state |= kept_heads.weights(weights.read(default, manifest), [""])
    state["probe.covered"] = np.arange(len(manifest.classes)) % 2 != manifest.classes.index("person") % 2
    draft = start_draft(state, config, len(manifest.classes), images.decode(bundled.PHOTO.read_bytes()), folder)
    draft.add_int8(draft.calibrate([self_test_input(folder, config.input)]))
    draft.seal(manifest.model_copy(update={"config": config}), Int8(verdict="Kept."))
    return folder


@pytest.fixture(scope="module", params=["default", "trained"])
def version(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    """Two people, at the size of the network's input."""
    path, person = tmp_path_factory.mktemp("photo") / "street.jpg", Image.open(bundled.PHOTO)
    canvas = Image.new("RGB", (512, 384), "grey")
    canvas.paste(person.resize((300, 300)), (0, 60))
    canvas.paste(person.resize((190, 190)), (315, 20))
    canvas.save(path, "PNG")
    return path


@pytest.fixture(scope="module")
def predicted(version, photo):
    result = rcnn_serve("predict", photo, "--model", version, "--precision", "float32", cwd=photo.parent)
    return json.loads(result.stdout)["detections"]


@pytest.fixture
def export(version, photo, tmp_path, monkeypatch):
    def run(name, *flags):
        (tmp_path / photo.name).symlink_to(photo)
        monkeypatch.setattr(sys, "argv", ["export", f"--model={version}", f"--out={tmp_path / name}", *flags])
        main()
        return tmp_path / name

    return run


def assert_finds(code, folder, predicted, exactly):
    result = python(code, cwd=folder)
    assert result.returncode == 0, result.stderr
    found = [re.fullmatch(r"(\D+) (\S+) \[(.*)\]", line).groups() for line in result.stdout.splitlines()]
    assert len(found) == len(predicted) >= 2
    for each in predicted:
        box = np.array([[each["box"][side] for side in ("xmin", "ymin", "xmax", "ymax")]])
        overlap = pairwise_iou(box, np.array([corners.split() for *_, corners in found], float))[0]
        label, score, _ = found[overlap.argmax()]
        assert (label, float(score)) == (each["label"], pytest.approx(each["score"], abs=1e-3 if exactly else 0.1))
        assert overlap.max() > (0.999 if exactly else 0.85)


@pytest.mark.parametrize(("flags", "is_fixed"), [([], True), (["--int8"], False)], ids=["float32, fixed shape", "int8"])
def test_openvino(export, predicted, flags, is_fixed):
    assert_finds(f"{is_fixed=}{OPENVINO}", export("model.onnx", *flags).parent, predicted, exactly=not flags)


def test_litert_with_the_manuals_lines(export, predicted):
    path = export("model.tflite", "--int8")
    assert_finds(LITERT, path.parent, predicted, exactly=False)


def test_a_symmetric_file_keeps_tensorrts_rules(export, predicted):
    path = export("model.onnx", "--int8", "--symmetric")
    model = onnx.load(path)
    onnx.checker.check_model(model)
    stored, nodes = {tensor.name: tensor for tensor in model.graph.initializer}, model.graph.node
    zeros = [onnx.numpy_helper.to_array(stored[n.input[2]]) for n in nodes if n.op_type.endswith("uantizeLinear")]
    assert {(zero.dtype.name, zero.any()) for zero in zeros} == {("int8", False)}
    assert [node.op_type for node in nodes if "images" in node.input] == ["Cast"]
    assert not any(node.domain or node.op_type == "Loop" for node in nodes)
    assert not any(a.name == "to" and a.i == onnx.TensorProto.UINT8 for node in nodes for a in node.attribute)
    assert_finds(ONNX_RUNTIME, path.parent, predicted, exactly=False)
