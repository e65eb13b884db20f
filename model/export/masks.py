"""The mask head is a second ONNX graph. It reads maps that the detector's graph computes anyway, and gives out."""

import copy
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from model.config import MASK_MAPS
from model.export import int8, kernels
from model.export.builder import prune
from model.export.calibration import Calibration, Sites
from model.store import weights
from model.store.manifest import MASK_FILES, ONNX_FILES, Manifest


def without_maps(detector: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that gives nothing to a mask head."""
    return _with_outputs(copy.deepcopy(detector))


def join(detector: onnx.ModelProto, head: onnx.ModelProto) -> onnx.ModelProto:
    """One graph, which gives a mask for each row of its boxes."""
    model = copy.deepcopy(detector)
    for part in ("node", "initializer", "value_info"):
        getattr(model.graph, part).extend(getattr(head.graph, part))
    return _with_outputs(model, *head.graph.output)


def joined(folder: Path, manifest: Manifest, precision: str) -> onnx.ModelProto:
    """A stored version's two graphs as one, which holds its weights."""
    manifest.require_masks()
    graphs = (onnx.load(folder / files[precision], load_external_data=False) for files in (ONNX_FILES, MASK_FILES))
    return kernels.embed(join(*graphs), weights.as_stored(folder, manifest))


def quantize(
    detector: onnx.ModelProto, head: onnx.ModelProto, state: Mapping[str, np.ndarray], calibration: Calibration
) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """Both in int8. The maps pass as the bytes that the trunk makes, so they cost nothing where nobody reads them."""
    sites, makers = Sites(detector.graph), _makers(detector.graph)
    as_made = {
        f"{layer}.kernel/in": calibration[sites.label(makers[makers[name].input[0]].input[0])]
        for name, layer in MASK_MAPS.items()
    }
    detector, head = (int8.quantize(graph, state, {**calibration, **as_made}) for graph in (detector, head))

    makers = _makers(detector.graph)
    for name in MASK_MAPS:
        # Restored, then transposed, then named. Now the bytes are transposed.
        naming = makers[name]
        transposing = makers[naming.input[0]]
        levels = makers[transposing.input[0]].input[0]
        naming.CopyFrom(helper.make_node("Transpose", [levels], [name], name, perm=[0, 2, 3, 1]))
    prune(detector.graph)

    makers = _makers(head.graph)
    for node in head.graph.node:
        if node.op_type == "QuantizeLinear" and makers[node.input[0]].input[0] in MASK_MAPS:
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output, node.name))
    for value in (*detector.graph.output, *head.graph.input):
        if value.name in MASK_MAPS:
            value.type.tensor_type.elem_type = onnx.TensorProto.UINT8
    prune(head.graph)
    return detector, head


def _makers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def _with_outputs(model: onnx.ModelProto, *more: onnx.ValueInfoProto) -> onnx.ModelProto:
    """Those of its detections, and more."""
    outputs = [copy.deepcopy(value) for value in model.graph.output if value.name not in MASK_MAPS]
    del model.graph.output[:]
    model.graph.output.extend([*outputs, *more])
    prune(model.graph)
    return model
