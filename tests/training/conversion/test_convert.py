import argparse
import sys
from collections import OrderedDict
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from model import pretrained
from model.errors import UserError
from model.files import sha256
from model.inference.saved_model import SavedModelBackend
from model.inference.self_test import self_test_input
from model.network.detector import Detector
from model.presets import PRESETS
from model.store import weights
from model.store.manifest import verify
from tests.support.checkpoints import torch_save, torchvision_layout
from tests.support.files_server import serving_files
from tests.support.tiny import torch_layout
from training import convert
from training.conversion import coco_checkpoints, torchvision_state

KERNEL = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def shapes():
    return Detector(PRESETS["resnet50-fpn"].config, 90).weight_shapes()


@pytest.fixture(scope="module")
def checkpoint(shapes, tmp_path_factory):
    return torch_save(torchvision_layout(shapes), tmp_path_factory.mktemp("hub") / "coco.pth", legacy=True)


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        OrderedDict,
        lambda state: {"model_ema": {"rpn.head.x": KERNEL}, "model": state, "args": argparse.Namespace(lr=1)},
        lambda state: {"state_dict": {f"module.model.{name}": value for name, value in state.items()}},
    ],
    ids=["bare", "reference script", "prefixed"],
)
def test_a_state_dict_is_found_and_gets_todays_names(wrap, legacy, tmp_path):
    tensors = torchvision_state.read(torch_save(wrap({"rpn.head.conv.weight": KERNEL}), tmp_path / "a.pth", legacy))
    assert {name: value.tolist() for name, value in tensors.items()} == {"rpn.head.conv.0.0.weight": KERNEL.tolist()}


def test_code_in_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path = torch_save({"extra": Payload(), "model": {"rpn.head.x": KERNEL}}, tmp_path / "a.pth")
    assert list(torchvision_state.read(path)) == ["rpn.head.x"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("legacy", [False, True])
def test_a_truncated_file_is_refused(legacy, tmp_path):
    path = torch_save({"rpn.head.x": KERNEL}, tmp_path / "a.pth", legacy)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(UserError, match="cannot be read as a PyTorch checkpoint"):
        torchvision_state.read(path)


@pytest.mark.slow
def test_a_missing_extra_or_misshapen_tensor_is_named(checkpoint, shapes):
    tensors = torchvision_state.read(checkpoint) | {"backbone.body.bn1.num_batches_tracked": np.zeros(())}
    assert torchvision_state.to_state(tensors, "resnet50-fpn", shapes, 1e-5).keys() == shapes.keys()
    name = "backbone.body.layer2.0.bn1.running_var"
    faults = {
        f"lacks the tensor {name}": {key: value for key, value in tensors.items() if key != name},
        "holds the tensor roi_heads.mask_head.weight": tensors | {"roi_heads.mask_head.weight": KERNEL},
        f"{name} has the shape": tensors | {name: KERNEL},
    }
    for cause, faulty in faults.items():
        with pytest.raises(UserError, match=cause):
            torchvision_state.to_state(faulty, "resnet50-fpn", shapes, 1e-5)


def test_class_names_are_generated_or_read(tmp_path):
    (tmp_path / "names").write_text("__background__\r\ncat\r\nN/A\r\nN/A\r\n", "utf-8-sig")
    assert convert.class_names(None, 2) == ["class_1", "class_2"]
    assert convert.class_names(tmp_path / "names", 3) == ["cat", "N/A 2", "N/A 3"]
    with pytest.raises(UserError, match="names 3 classes, but the checkpoint has 4"):
        convert.class_names(tmp_path / "names", 4)


@pytest.mark.slow
def test_coco_is_downloaded_checked_and_published_with_its_names_and_epsilon(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    arguments = ["coco", "--store", str(tmp_path), "--min-size", "64", "--max-size", "96"]
    monkeypatch.setattr(sys, "argv", ["convert", *arguments])
    with serving_files(checkpoint.parent) as address:
        local = replace(coco_checkpoints.FILES["coco"], address=f"{address}/coco.pth")
        monkeypatch.setitem(coco_checkpoints.FILES, "coco", local)
        with pytest.raises(UserError, match="SHA-256"):
            convert.main()
        monkeypatch.setitem(coco_checkpoints.FILES, "coco", replace(local, hash_start=sha256(checkpoint)[:8]))
        convert.main()
    manifest = verify(tmp_path / "1")
    assert (manifest.provenance.preset, manifest.classes[0], manifest.classes[17]) == ("resnet50-fpn", "person", "dog")
    scale = weights.read(tmp_path / "1", manifest)["trunk.conv1.scale"]
    np.testing.assert_allclose(scale, 0.7 / 1.1**0.5, rtol=1e-6)

    # The recorded detections come from the default signature, and the service runs the CPU's.
    found = SavedModelBackend(tmp_path / "1")(*self_test_input(tmp_path / "1", manifest.config.input))[0]
    np.testing.assert_allclose(found.scores[:5], [expected.score for expected in manifest.self_test], atol=1e-4)


@pytest.mark.parametrize("names", [("pre_logits.fc1", "pre_logits.fc2"), ("classifier.0", "classifier.3")])
def test_vggs_hidden_layers_become_the_papers_box_head(names, tmp_path):
    config = PRESETS["paper"].config
    shapes = Detector(replace(config, head=replace(config.head, widths=(8, 8))), 1).weight_shapes()
    first = np.random.default_rng(0).standard_normal((8, 512, 7, 7), np.float32)
    tensors = torch_layout(shapes) | {f"{name}.bias": np.zeros(8, np.float32) for name in names}
    tensors |= {f"{names[0]}.weight": first if "fc" in names[0] else first.reshape(8, -1)}
    safetensors.numpy.save_file(tensors | {f"{names[1]}.weight": np.eye(8, dtype=np.float32)}, tmp_path / "vgg")
    state = pretrained.trunk_state(tmp_path / "vgg", "", shapes)
    assert state.keys() == {name for name in shapes if name.startswith(("trunk.", "head.dense"))}
    assert state["head.dense0.kernel"].reshape(7, 7, 512, 8)[1, 2, 3, 4] == first[4, 3, 1, 2]
