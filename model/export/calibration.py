"""Which tensors of a graph become int8, and the values that they take on typical images."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import safetensors.numpy

from model import runtime
from model.config import Shape
from model.export import kernels
from model.export.builder import Builder, prune
from model.inference.onnx import as_inputs

Feed = tuple[np.ndarray, list[Shape]]  # padded pixels [B, H, W, 3], and the sizes before padding

# The layers that give scores and boxes are small, and their errors would reach the reply as they are.
# VGG's and DINOv2's first convolutions have three inputs, so int8 would hardly speed them up.
_EXACT = re.compile(r"(trunk\.features\.0|dinov2\.patches|.*\.(objectness|regression|classifier|iou))\.kernel")
_EXACT_SUMS = re.compile(r"(kept\d+\.)?neck")  # the box head reads these in float32


class Statistics(NamedTuple):
    low: float
    high: float
    channel_means: np.ndarray


Calibration = Mapping[str, Statistics]  # by `Sites.label`


class Sites:
    def __init__(self, graph: onnx.GraphProto) -> None:
        readers = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                readers[name].append(node)
        transposed = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Transpose"}

        def after_relu(node: onnx.NodeProto) -> str:
            following = readers[node.output[0]]
            return str((following[0] if [n.op_type for n in following] == ["Relu"] else node).output[0])

        self.kernels: dict[str, str] = {}  # an int8 layer's output -> its kernel
        self.results: dict[str, str] = {}  # a tensor that is made in int8 -> its label
        self.operands: dict[str, str] = {}  # a float32 tensor that an int8 layer reads -> its label
        self.matrices: set[str] = set()  # the tensors that are [N, C], not [B, C, H, W]
        for node in graph.node:
            if node.op_type in ("Conv", "Gemm") and len(node.input) == 3:
                operand, kernel = node.input[0], transposed.get(node.input[1], node.input[1])
                if not kernel.endswith(".kernel") or _EXACT.fullmatch(kernel):
                    continue
                self.kernels[node.output[0]] = kernel
                if operand not in self.results:
                    self.operands[operand] = min(f"{kernel}/in", self.operands.get(operand, "~"))
                # A matrix product can give float32, unless an int8 layer reads it directly. A convolution cannot.
                if node.op_type == "Conv" or any(n.op_type == "Gemm" for n in readers[node.output[0]]):
                    self.results[after_relu(node)] = f"{kernel}/out"
                if node.op_type == "Gemm":
                    self.matrices |= {operand, node.output[0]}
            elif node.op_type == "Add" and all(name in self.results for name in node.input):
                if not _EXACT_SUMS.match(label := min(self.results[name] for name in node.input)):
                    self.results[after_relu(node)] = f"{label}+"
            elif node.op_type == "MaxPool" and node.input[0] in self.results:
                self.results[node.output[0]] = self.results[node.input[0]]

    def label(self, tensor: str) -> str:
        """A name made from the kernels' names, so that it holds for every conversion of the same detector."""
        return self.results.get(tensor) or self.operands[tensor]


def measure(graph: onnx.ModelProto, state: Mapping[str, np.ndarray], feeds: Iterable[Feed]) -> Calibration:
    """Each figure is the mean of the feeds' own, so that one outlier does not stretch a range."""
    probe, sites = copy.deepcopy(graph), Sites(graph.graph)
    add, tensors = Builder(probe.graph), [*sites.results, *sites.operands]
    rectified = {node.output[0] for node in graph.graph.node if node.op_type == "Relu"}
    del probe.graph.output[:]
    for name in tensors:
        # ONNX Runtime pools a map in the layout of its convolutions. For a reduction it would copy the map first.
        is_map = name not in sites.matrices
        highs = add("GlobalMaxPool", name) if is_map else name
        means = add("GlobalAveragePool", name) if is_map else name
        lows = add("Min", highs, np.float32(0)) if name in rectified else name
        figures = add("ReduceMin", lows, keepdims=0), add("ReduceMax", highs, keepdims=0), add("ReduceMean", means, [0])
        probe.graph.output.extend(onnx.ValueInfoProto(name=figure) for figure in figures)
    prune(probe.graph)
    session = kernels.session(probe, state)
    with ThreadPoolExecutor(runtime.usable_cores()) as pool:
        runs = list(pool.map(lambda feed: session.run(None, as_inputs(*feed)), feeds))
    averages = [np.mean(values, 0).squeeze() for values in zip(*runs, strict=True)]
    by_label = defaultdict(list)  # a layer that runs on several maps has a tensor for each
    for n, name in enumerate(tensors):
        by_label[sites.label(name)].append(averages[3 * n : 3 * n + 3])
    return {
        label: Statistics(float(min(lows)), float(max(highs)), np.mean(channel_means, 0))
        for label, uses in by_label.items()
        for lows, highs, channel_means in [zip(*uses, strict=True)]
    }


def save(calibration: Calibration, path: Path) -> None:
    rows = {label: np.hstack(statistics).astype(np.float32) for label, statistics in calibration.items()}
    path.write_bytes(safetensors.numpy.save(rows))


def read(path: Path) -> Calibration:
    return {
        label: Statistics(float(row[0]), float(row[1]), row[2:])
        for label, row in safetensors.numpy.load_file(path).items()
    }
