"""A traced TensorFlow function as an ONNX graph, whose weights `model.export.kernels` supplies afterwards."""

import re
from collections.abc import Mapping, Sequence

import onnx
import tensorflow as tf
from onnx import helper
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from model.errors import UserError
from model.export import attention
from model.export.builder import prune
from model.export.operators import Translator

OPSET = 18


def convert(function: tf.types.experimental.ConcreteFunction, variables: Mapping[str, tf.Variable]) -> onnx.ModelProto:
    """The function takes and returns named tensors. Each variable that it reads keeps its name and has no values."""
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(attention.DOMAIN, 1)]
    model = helper.make_model(onnx.GraphProto(name="rcnn-serve"), opset_imports=opsets, ir_version=8)
    graph, add = model.graph, Translator(model.graph)
    by_handle = {id(variable.handle): name for name, variable in variables.items()}
    weights = {inner.name: by_handle[id(outer)] for outer, inner in function.graph.captures}
    for tensor in function.inputs:
        name = add.names[tensor.ref()] = weights.get(tensor.name, tensor.op.name)
        if name in variables:
            graph.initializer.add(name=name, data_type=onnx.TensorProto.FLOAT, dims=variables[name].shape)
            continue
        graph.input.append(_declared(name, tensor))
        if tensor.dtype == tf.uint8:  # TensorRT allows nothing else on bytes
            add.names[tensor.ref()] = add("Cast", name, to=onnx.TensorProto.FLOAT)
    _translate(add, function.graph, sorted(function.structured_outputs))
    prune(graph)
    if any(node.domain for node in graph.node):
        model.functions.append(attention.DEFINITION)
    else:
        model.opset_import.pop()
    return model


def _translate(add: Translator, traced: tf.Graph, outputs: Sequence[str], scope: str = "") -> None:
    needed, steps = {tensor.op for tensor in traced.outputs}, []
    for op in reversed(traced.get_operations()):
        if op in needed and op.type != "Placeholder":
            fused = re.search(r"fusable_([a-z]+)(_\d+)?$", op.name)
            kind, inputs = (fused[1], op.inputs[1:]) if fused else (op.type, op.inputs)
            needed.update(tensor.op for tensor in inputs)
            steps.append((op, kind, inputs))
    for op, kind, inputs in reversed(steps):
        add.scope = scope + op.name
        try:
            results = _choice(add, op) if kind in ("If", "StatelessIf") else add.translate(kind, op, inputs)
        except NotImplementedError as error:
            raise UserError(f"The model cannot be converted to ONNX: {op.name} is {error}.") from error
        add.names.update(zip((tensor.ref() for tensor in op.outputs), results, strict=False))
        if kind == "Reshape" and op.outputs[0].dtype.is_floating:  # a runtime fuses more where it knows sizes
            add.graph.value_info.append(_declared(results[0], op.outputs[0]))
    for name, tensor in zip(outputs, traced.outputs, strict=True):
        add.graph.node.append(helper.make_node("Identity", [add.names[tensor.ref()]], [name], name))
        add.graph.output.append(_declared(name, tensor))


def _choice(add: Translator, op: tf.Operation) -> list[str]:
    library, branches = {each.signature.name: each for each in op.graph.as_graph_def().library.function}, {}
    condition, *captured = op.inputs
    for side in ("then_branch", "else_branch"):
        traced = function_def_to_graph(library[op.get_attr(side).name], input_shapes=[t.shape for t in captured])
        inner, scope = Translator(onnx.GraphProto(name=side)), f"{add.scope}/{side}/"
        inner.names = {ours.ref(): add.names[t.ref()] for ours, t in zip(traced.inputs, captured, strict=True)}
        _translate(inner, traced, [f"{scope}{n}" for n in range(len(op.outputs))], scope)
        branches[side] = inner.graph
    return add.several(len(op.outputs), "If", condition, **branches)


def _declared(name: str, tensor: tf.Tensor) -> onnx.ValueInfoProto:
    shape = None if tensor.shape.rank is None else tensor.shape.as_list()
    return helper.make_tensor_value_info(name, Translator.type_of(tensor), shape)
