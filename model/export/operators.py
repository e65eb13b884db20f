"""TensorFlow's operators in ONNX's, as far as a detector uses them. The method `_a_b` translates the operator `AB`."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
from onnx import helper
from tensorflow import Operation, Tensor

from model.export import attention
from model.export.builder import Builder

_SAME = (
    "Abs Ceil Cos Equal Erf Exp Floor Greater Less Log Mul Neg Pow Relu Round Sigmoid Sign Sin Softmax Sqrt Sub Tanh"
)
_RENAMED = {name: name for name in _SAME.split()} | {
    "AddN": "Sum",
    "AddV2": "Add",
    "FloorMod": "Mod",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
    "SelectV2": "Where",
}
_NO_CHANGE = {"EnsureShape", "Identity", "IdentityN", "ReadVariableOp", "StopGradient"}
_REDUCTIONS = {"Max": "Max", "Mean": "Mean", "Min": "Min", "Prod": "Prod", "Sum": "Sum", "Any": "Max", "All": "Min"}
_FAR = 2**31 - 1


class Translator(Builder):
    """A node's input may also be a TensorFlow tensor that has been translated."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__(graph)
        self.names: dict[Hashable, str] = {}  # by `Tensor.ref()`
        self._channels_first: dict[str, str] = {}  # the maps that exist in that order too

    def translate(self, kind: str, op: Operation, inputs: Sequence[Tensor]) -> list[str]:
        names = [self.names[each.ref()] for each in inputs]
        if kind in _NO_CHANGE:
            return names
        if kind in ("AddV2", "Relu") and all(name in self._channels_first for name in names):
            # A transpose between two convolutions would keep their sum out of int8.
            return [self._last(self(_RENAMED[kind], *map(self._first, inputs)))]
        if kind in _RENAMED:
            return [self(_RENAMED[kind], *names)]
        method = "_reduce" if kind in _REDUCTIONS else re.sub(r"^|(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        if not hasattr(self, method):
            raise NotImplementedError(f"a {kind}, for which model/export/operators.py has no rule")
        result = getattr(self, method)(op, *inputs)
        return [result] if isinstance(result, str) else result

    def name(self, value: Any) -> str:
        return self.names[value.ref()] if isinstance(value, Tensor) else super().name(value)

    @staticmethod
    def type_of(tensor: Tensor) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype.as_numpy_dtype))

    def _as(self, op: Operation, value: Any) -> str:
        return self("Cast", value, to=self.type_of(op.outputs[-1]))

    def _int64(self, x: Tensor) -> str:
        return self.name(np.int64(_known(x))) if x.op.type == "Const" else self("Cast", x, to=onnx.TensorProto.INT64)

    def _first(self, x: Tensor) -> str:
        return self._channels_first.get(self.name(x)) or self("Transpose", x, perm=[0, 3, 1, 2])

    def _last(self, first: str) -> str:
        last = self("Transpose", first, perm=[0, 2, 3, 1])
        self._channels_first[last] = first
        return last

    # Numbers

    def _const(self, op: Operation) -> str:
        return self.name(_known(op.outputs[0]))

    def _cast(self, op: Operation, x: Tensor) -> str:
        return self._as(op, x)

    def _square(self, _: Operation, x: Tensor) -> str:
        return self("Mul", x, x)

    def _rsqrt(self, _: Operation, x: Tensor) -> str:
        return self("Div", np.float32(1), self("Sqrt", x))

    def _not_equal(self, _: Operation, x: Tensor, y: Tensor) -> str:
        return self("Not", self("Equal", x, y))

    def _floor_div(self, _: Operation, x: Tensor, y: Tensor) -> str:
        """ONNX divides whole numbers towards zero."""
        exact = self("Div", x if x.dtype.is_floating else self("Sub", x, self("Mod", x, y)), y)
        return self("Floor", exact) if x.dtype.is_floating else exact

    def _reduce(self, op: Operation, x: Tensor, axes: Tensor) -> str:
        values = self("Cast", x, to=onnx.TensorProto.INT32) if x.dtype.is_bool else x
        options = {"keepdims": op.get_attr("keep_dims"), "noop_with_empty_axes": 1}
        result = self(f"Reduce{_REDUCTIONS[op.type]}", values, np.int64(_known(axes)).ravel(), **options)
        return self._as(op, result) if x.dtype.is_bool else result

    def _arg_max(self, op: Operation, x: Tensor, axis: Tensor) -> str:
        return self._as(op, self("ArgMax", x, axis=_known(axis).item(), keepdims=0))

    def _cumsum(self, op: Operation, x: Tensor, axis: Tensor) -> str:
        return self("CumSum", x, axis, exclusive=op.get_attr("exclusive"), reverse=op.get_attr("reverse"))

    def _top_kv2(self, op: Operation, x: Tensor, count: Tensor) -> list[str]:
        values, indices = self.several(2, "TopK", x, self("Unsqueeze", self._int64(count), [0]))
        return [values, self._as(op, indices)]

    def _range(self, _: Operation, *bounds: Tensor) -> str:
        return self("Range", *bounds)

    def _fill(self, _: Operation, shape: Tensor, value: Tensor) -> str:
        return self("Expand", value, self._int64(shape))

    def _zeros_like(self, _: Operation, x: Tensor) -> str:
        return self("Expand", x.dtype.as_numpy_dtype(0), self("Shape", x))

    def _one_hot(self, op: Operation, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> str:
        _require(op, axis=-1)
        places = self("Range", 0, self._int64(depth), 1)
        return self("Where", self("Equal", self("Unsqueeze", self._int64(indices), [-1]), places), on, off)

    # Shapes

    def _shape(self, op: Operation, x: Tensor) -> str:
        return self._as(op, self("Shape", x))

    def _reshape(self, _: Operation, x: Tensor, shape: Tensor) -> str:
        return self("Reshape", x, self._int64(shape))

    def _broadcast_to(self, _: Operation, x: Tensor, shape: Tensor) -> str:
        return self("Expand", x, self._int64(shape))

    def _tile(self, _: Operation, x: Tensor, times: Tensor) -> str:
        return self("Tile", x, self._int64(times))

    def _expand_dims(self, _: Operation, x: Tensor, axis: Tensor) -> str:
        return self("Unsqueeze", x, [_known(axis).item()])

    def _squeeze(self, op: Operation, x: Tensor) -> str:
        return self("Squeeze", x, op.get_attr("squeeze_dims") or "")

    def _transpose(self, _: Operation, x: Tensor, order: Tensor) -> str:
        return self("Transpose", x, perm=_known(order).tolist())

    def _concat_v2(self, _: Operation, *inputs: Tensor) -> str:
        *parts, axis = inputs
        if _known(axis) == 0 and all(part.op.type == "Reshape" and part.dtype.is_floating for part in parts):
            # At a fixed shape, OpenVINO 2026.5 joins flattened maps in place, and reads zeros. It joins copies well.
            parts = [self("Max", part, np.finfo(np.float32).min) for part in parts]
        return self("Concat", *parts, axis=_known(axis).item())

    def _pack(self, op: Operation, *parts: Tensor) -> str:
        axis = op.get_attr("axis")
        return self("Concat", *(self("Unsqueeze", part, [axis]) for part in parts), axis=axis)

    def _unpack(self, op: Operation, x: Tensor) -> list[str]:
        return [self("Gather", x, n, axis=op.get_attr("axis")) for n in range(len(op.outputs))]

    def _split(self, op: Operation, axis: Tensor, x: Tensor) -> list[str]:
        return self.several(len(op.outputs), "Split", x, axis=_known(axis).item(), num_outputs=len(op.outputs))

    def _pad(self, _: Operation, x: Tensor, margins: Tensor, *value: Tensor) -> str:
        return self("Pad", x, self("Reshape", self("Transpose", self._int64(margins), perm=[1, 0]), [-1]), *value)

    _pad_v2 = _pad

    def _gather_v2(self, op: Operation, x: Tensor, indices: Tensor, axis: Tensor) -> str:
        if not (batch := op.get_attr("batch_dims")):
            return self("Gather", x, indices, axis=_known(axis).item())
        _require(op, batch_dims=_known(axis).item())
        return self("GatherND", x, self("Unsqueeze", self._int64(indices), [-1]), batch_dims=batch)

    def _strided_slice(self, op: Operation, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> str:
        def bound(bounds: Tensor, index: Any) -> str:
            known = tf.get_static_value(bounds)
            return self("Gather", self._int64(bounds), index) if known is None else self.name(np.int64(known[index]))

        result, axis, steps = self.name(x), 0, _known(strides).tolist()
        masks = [op.get_attr(f"{name}_mask") for name in ("ellipsis", "new_axis", "shrink_axis", "begin", "end")]
        for n, step in enumerate(steps):
            is_rest, is_new, is_index, from_start, to_end = (mask >> n & 1 for mask in masks)
            if is_rest:
                axis += x.shape.rank - len(steps) + masks[1].bit_count()
            elif is_new:
                result = self("Unsqueeze", result, [axis])
            elif is_index:
                result, axis = self("Gather", result, bound(begin, n), axis=axis), axis - 1
            elif not (from_start and to_end and step == 1):
                start = [0 if step > 0 else -1] if from_start else bound(begin, [n])
                stop = [_FAR if step > 0 else -_FAR] if to_end else bound(end, [n])
                result = self("Slice", result, start, stop, [axis], [step])
            axis += 1
        return result

    # Layers

    def _bias_add(self, _: Operation, x: Tensor, bias: Tensor) -> str:
        """A layer and its bias become one node, which int8 can then replace whole."""
        if x.op.type == "Conv2D":
            return self._conv2d(x.op, *x.op.inputs, bias)
        return self("Gemm", *self._factors(x.op), bias) if x.op.type == "MatMul" else self("Add", x, bias)

    def _mat_mul(self, op: Operation, *_: Tensor) -> str:
        return self("MatMul", *self._factors(op))

    _batch_mat_mul_v2 = _mat_mul

    def _factors(self, op: Operation) -> list[Any]:
        flags = map(op.get_attr, ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y"))
        return [
            self("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2]) if flag and (rank := x.shape.rank) else x
            for x, flag in zip(op.inputs, flags, strict=True)
        ]

    def _conv2d(self, op: Operation, x: Tensor, kernel: Tensor, *bias: Tensor) -> str:
        _require(op, dilations=[1, 1, 1, 1])
        weights = self("Transpose", kernel, perm=[3, 2, 0, 1])
        return self._last(self("Conv", self._first(x), weights, *bias, **_window(op, kernel.shape[:2])))

    def _max_pool(self, op: Operation, x: Tensor) -> str:
        window = _window(op, op.get_attr("ksize")[1:3])
        if x.op.type == "Pad" and x.op.inputs[0].op.type == "Relu" and not any(window["pads"]):
            # Zeros around a ReLU's output never win a maximum, so the pool can pad. Apart, they take 50 times as long.
            x, window["pads"] = x.op.inputs[0], _known(x.op.inputs[1])[1:3].T.ravel().tolist()
        return self._last(self("MaxPool", self._first(x), **window))

    def _avg_pool(self, op: Operation, x: Tensor) -> str:
        return self._last(self("AveragePool", self._first(x), **_window(op, op.get_attr("ksize")[1:3])))

    def _resize_bilinear(self, op: Operation, x: Tensor, size: Tensor) -> str:
        _require(op, half_pixel_centers=True)
        first = self._first(x)
        shape = self("Concat", self("Shape", first, end=2), self._int64(size), axis=0)
        return self._last(self("Resize", first, "", "", shape, mode="linear"))

    # What `model.ops.fusion` marks

    def _attention(self, _: Operation, *parts: Tensor) -> str:
        heads, width = parts[0].shape[2:]
        joined = [self("Reshape", part, [0, 0, heads * width]) for part in parts]
        mixed = self(attention.DEFINITION.name, *joined, domain=attention.DOMAIN, num_heads=heads, scale=1.0)
        return self("Reshape", mixed, [0, 0, heads, width])

    def _nms(self, _: Operation, boxes: Tensor, valid: Tensor, groups: Tensor, iou: Tensor, limit: Tensor) -> str:
        """ONNX's operator takes scores [B, groups, N], and lists what it keeps as rows of (image, group, box)."""
        shape = self("Shape", valid)
        labels = self("Range", 0, self("Add", self("ReduceMax", self._int64(groups), keepdims=0), 1), 1)
        member = self("Equal", self("Unsqueeze", self._int64(groups), [1]), self("Unsqueeze", labels, [1]))
        falling = self("Cast", self("Range", self("Gather", shape, 1), 0, -1), to=onnx.TensorProto.FLOAT)
        scores = self("Where", self("And", member, self("Unsqueeze", valid, [1])), falling, np.float32(0))
        most = self("Unsqueeze", self._int64(limit), [0])
        kept = self("NonMaxSuppression", boxes, scores, most, np.ravel(_known(iou)), np.full(1, 0.5, "f4"))
        ones = self("Expand", np.float32(1), self("Shape", kept, end=1))
        marks = self("ScatterND", self("Expand", np.float32(0), shape), self("Gather", kept, [0, 2], axis=1), ones)
        return self("Greater", marks, np.float32(0))


def _known(tensor: Tensor) -> Any:
    if (value := tf.get_static_value(tensor)) is None:
        raise NotImplementedError(f"given {tensor.name}, which ONNX needs as a constant")
    return value


def _require(op: Operation, **attributes: object) -> None:
    for name, value in attributes.items():
        if op.get_attr(name) != value:
            raise NotImplementedError(f"a {op.type} whose {name} is not {value}")


def _window(op: Operation, size: Sequence[int]) -> dict[str, list[int]]:
    """The attributes of a convolution or a pool."""
    pads = [0, 0, 0, 0]
    if op.get_attr("padding") == b"EXPLICIT":
        pads = [op.get_attr("explicit_paddings")[n] for n in (2, 4, 3, 5)]
    elif op.get_attr("padding") == b"SAME" and max(size) > 1:
        _require(op, strides=[1, 1, 1, 1])
        pads = [*((side - 1) // 2 for side in size), *(side // 2 for side in size)]
    return {"kernel_shape": list(size), "strides": op.get_attr("strides")[1:3], "pads": pads}
