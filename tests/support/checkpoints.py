"""Files as `torch.save` writes them, made without PyTorch. The parity suite reads the real thing."""

import io
import pickle
import sys
import types
import zipfile
from unittest.mock import patch

import numpy as np

from tests.support.tiny import torch_layout


def torchvision_layout(shapes):
    """A random state dict of fasterrcnn_resnet50_fpn, under the names of torchvision 0.12."""
    layers = {"rpn.conv0": "rpn.head.conv", "rpn.objectness": "rpn.head.cls_logits"}
    layers |= {"rpn.regression": "rpn.head.bbox_pred", "head.regression": "roi_heads.box_predictor.bbox_pred"}
    layers |= {"head.classifier": "roi_heads.box_predictor.cls_score"}
    layers |= {f"head.dense{n}": f"roi_heads.box_head.fc{6 + n}" for n in range(2)}
    for n in range(4):
        layers[f"neck.lateral{4 << n}"] = f"backbone.fpn.inner_blocks.{n}"
        layers[f"neck.blend{4 << n}"] = f"backbone.fpn.layer_blocks.{n}"
    random = np.random.default_rng(0)
    tensors = {f"backbone.body.{name}": value for name, value in torch_layout(shapes).items()}
    for ours, theirs in layers.items():
        shape = shapes[f"{ours}.kernel"][::-1]
        tensors[f"{theirs}.weight"] = random.standard_normal(shape, np.float32) * 0.005
        tensors[f"{theirs}.bias"] = np.zeros(shape[0], np.float32)
    return tensors


def torch_save(content, path, legacy=False):
    torch, utils = types.ModuleType("torch"), types.ModuleType("torch._utils")
    torch.FloatStorage = type("FloatStorage", (), {"__module__": "torch"})
    utils._rebuild_tensor_v2 = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    storages = {}

    class Writer(pickle.Pickler):
        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            steps = tuple(stride // 4 for stride in np.ascontiguousarray(value).strides)[: value.ndim]
            return utils._rebuild_tensor_v2, (bytearray(value.tobytes()), 0, value.shape, steps, False, {})

        def persistent_id(self, value):
            if not isinstance(value, bytearray):
                return None
            key = str(len(storages))
            storages[key] = value
            return "storage", torch.FloatStorage, key, "cuda:0", len(value) // 4

    index = io.BytesIO()
    with patch.dict(sys.modules, {"torch": torch, "torch._utils": utils}):
        Writer(index, 2).dump(content)
    if legacy:
        head = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))
        tail = b"".join((len(data) // 4).to_bytes(8, "little") + data for data in storages.values())
        path.write_bytes(head + index.getvalue() + pickle.dumps(list(storages), 2) + tail)
        return path
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", index.getvalue())
        for key, data in storages.items():
            archive.writestr(f"archive/data/{key}", bytes(data))
    return path
