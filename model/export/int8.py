"""Static int8 quantization of a converted graph, in ONNX's QDQ form.

Weights are signed, with a scale for each output channel. Activations are unsigned, with one range each, so that an
image's result does not depend on its batch. ONNX Runtime's own quantizer needs the kernels inside the graph, and
takes several times as long as the whole export may.
"""

import copy
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from model.export.builder import Builder, prune
from model.export.calibration import Calibration, Sites

# Without VNNI, a processor adds products of bytes in pairs, in 16 bits. 2 * 255 * 64 fits, so nothing can saturate.
_TOP_LEVEL = 64
_STEM = "trunk.conv1.kernel"  # a ResNet's first convolution: 7x7 at stride 2
_PIXELS = -2.12, 2.64  # black and white, once normalised. The calibration's photos may hold neither


def quantize(graph: onnx.ModelProto, state: Mapping[str, np.ndarray], calibration: Calibration) -> onnx.ModelProto:
    """A copy in int8. The weights that stay float32 are supplied as the graph's own are."""
    model, sites = copy.deepcopy(graph), Sites(graph.graph)
    del model.graph.node[:]
    add = _Quantizer(model.graph, sites, calibration)
    for node in map(copy.deepcopy, graph.graph.node):
        result = node.output[0]
        add.scope = f"{node.name}/int8"
        if kernel := sites.kernels.get(result):
            add.quantize_layer(node, kernel, state[kernel], state[node.input[2]])
        model.graph.node.append(node)
        if result in sites.results:
            model.graph.node[-1].output[0] = f"{result}/exact"
            add.round_trip(result, f"{result}/exact")
            model.graph.node[-1].output[0] = result
    prune(model.graph)
    return model


class _Quantizer(Builder):
    """Appends the nodes that round tensors and restore them. The runtime fuses those with the layer between."""

    def __init__(self, graph: onnx.GraphProto, sites: Sites, calibration: Calibration) -> None:
        super().__init__(graph)
        self._sites, self._calibration = sites, calibration

    def quantize_layer(self, node: onnx.NodeProto, kernel: str, weights: np.ndarray, bias: np.ndarray) -> None:
        operand, is_conv = node.input[0], node.op_type == "Conv"
        if kernel == _STEM:  # each 2x2 pixels as one cell of twelve channels: int8 products take four at a time
            node.input[0] = self.round_trip(operand, self("SpaceToDepth", operand, blocksize=2))
        elif operand in self._sites.operands:
            node.input[0] = self.round_trip(operand, operand)
        label, input_step = self._sites.label(operand), self._grid(operand)[0]
        steps = np.abs(weights).reshape(-1, weights.shape[-1]).max(0) / _TOP_LEVEL
        steps = np.maximum(steps, np.abs(bias) / input_step / 2**30).clip(1e-12)  # so that the bias fits 32 bits
        levels = (_rounded_for_photos if kernel == _STEM else np.rint)(weights / steps)
        # Rounded weights shift each output's mean, which the bias can take back (Nagel et al. 2019).
        means = self._calibration[label].channel_means
        rounded, exact = (np.einsum("c,tcn->n", means, w.reshape(-1, *w.shape[-2:])) for w in (levels, weights))
        shift = rounded * steps - exact
        bias, levels = np.rint((bias - shift) / (steps * input_step)).astype(np.int32), levels.astype(np.int8)
        if kernel == _STEM:
            levels = np.pad(levels, [(1, 0), (1, 0), (0, 0), (0, 0)]).reshape(4, 2, 4, 2, 3, -1)
            levels = levels.swapaxes(1, 2).reshape(4, 4, 12, -1)
            node.ClearField("attribute")
            node.attribute.append(helper.make_attribute("pads", [2, 2, 1, 1]))
        levels = np.ascontiguousarray(levels.transpose(3, 2, 0, 1)) if is_conv else levels
        node.input[1] = self._stored(levels, steps, axis=0 if is_conv else 1)
        node.input[2] = self._stored(bias, steps * input_step, axis=0)

    def round_trip(self, tensor: str, given: str) -> str:
        return self("DequantizeLinear", self("QuantizeLinear", given, *self._grid(tensor)), *self._grid(tensor))

    def _grid(self, tensor: str) -> tuple[np.ndarray, np.ndarray]:
        """The step between an activation's 256 levels, and the level that means zero."""
        label = self._sites.label(tensor)
        low, high = _PIXELS if label == f"{_STEM}/in" else self._calibration[label][:2]
        step = max(max(high, 0) - min(low, 0), 1e-6) / 255
        return np.array(step, np.float32), np.array(round(-min(low, 0) / step), np.uint8)

    def _stored(self, levels: np.ndarray, steps: np.ndarray, axis: int) -> str:
        return self("DequantizeLinear", levels, steps.astype(np.float32), np.zeros_like(steps, levels.dtype), axis=axis)


def _rounded_for_photos(weights: np.ndarray) -> np.ndarray:
    """The stem's weights [7, 7, 3, N], each rounding made up for by those that follow (Frantar et al. 2022).

    Nearby pixels and their colours are alike, so the errors cancel. Plain rounding adds a third to the trunk's error.
    """
    taps = np.indices(weights.shape[:2]).reshape(2, -1).T
    covariance = np.kron(0.95 ** np.linalg.norm(taps[:, None] - taps, axis=2), 0.9 + 0.1 * np.eye(3))
    rows = weights.reshape(len(covariance), -1).astype(np.float64)
    for n, shares in enumerate(np.linalg.cholesky(np.linalg.inv(covariance)).T):
        rows -= np.outer(shares / shares[n], rows[n] - np.rint(rows[n]).clip(-_TOP_LEVEL, _TOP_LEVEL))
    return np.rint(rows).reshape(weights.shape)


def symmetric(graph: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of an int8 graph by TensorRT's rules: signed activations whose zero is level 0, and float32 biases."""
    model = copy.deepcopy(graph)
    add, stored = Builder(model.graph), {tensor.name: tensor for tensor in graph.graph.initializer}
    add.scope = "symmetric"
    for node in model.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            step, zero = (numpy_helper.to_array(stored[name]) for name in node.input[1:])
            if zero.dtype == np.uint8:
                node.input[1:] = add.name(step * max(int(zero), 255 - int(zero)) / 127), add.name(np.int8(0))
            elif zero.dtype == np.int32:
                bias = (numpy_helper.to_array(stored[node.input[0]]) * step).astype(np.float32)
                node.CopyFrom(helper.make_node("Identity", [add.name(bias)], node.output, node.name))
    prune(model.graph)
    return model
