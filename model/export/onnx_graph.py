"""A traced TensorFlow function as an ONNX graph, whose kernels are supplied afterwards.

tf2onnx copies a graph's constants at every step, which takes most of a minute for a ResNet-50. So it is shown the
kernels as inputs. That also lets them be read from a file that holds them already.
"""

import copy
import logging
from collections.abc import Mapping

import onnx
import tensorflow as tf
import tf2onnx
from onnx import helper, numpy_helper

from model.export import tf2onnx_fixes  # noqa: F401

OPSET = 18
_TO_FIRST, _TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
# tf2onnx would run twelve, four times over. The rest find nothing here that ONNX Runtime does not find as it loads.
_OPTIMIZERS = ("MergeDuplicatedNodesOptimizer", "TransposeOptimizer", "ConstFoldOptimizer", "IdentityOptimizer")


def convert(function: tf.types.experimental.ConcreteFunction, variables: Mapping[str, tf.Variable]) -> onnx.ModelProto:
    """The function takes and returns named tensors. Each kernel that it reads becomes an input, under its own name."""
    definition = function.graph.as_graph_def()
    by_handle = {id(variable.handle): name for name, variable in variables.items()}
    weights = {inner.op.name: by_handle[id(outer)] for outer, inner in function.graph.captures}
    for node in definition.node:
        node.input[:] = [name for name in node.input if not name.startswith("^")]
        if node.name in weights:
            _supply(node, weights[node.name], variables[weights[node.name]])
        elif node.op == "ReadVariableOp":
            _rewrite(node, "Identity", T=tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum))

    inputs = {t.name: weights.get(t.op.name, t.op.name) for t in function.inputs}
    inputs = {tensor: name for tensor, name in inputs.items() if name not in variables or name.endswith(".kernel")}
    outputs = dict(zip((t.name for t in function.outputs), sorted(function.structured_outputs), strict=True))
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
        converted = tf2onnx.tfonnx.process_tf_graph(
            graph, opset=OPSET, input_names=[*inputs], output_names=[*outputs], tensors_to_rename=inputs | outputs
        )
    for name in _OPTIMIZERS:
        converted = getattr(tf2onnx.optimizer, name)().optimize(converted, 0)
    converted.topological_sort(converted.get_nodes())
    model: onnx.ModelProto = converted.make_model("rcnn-serve")
    _stay_channels_first(model.graph)
    _fuse_pool_padding(model.graph)
    _fuse_dense_layers(model.graph)
    return model


def _stay_channels_first(graph: onnx.GraphProto) -> None:
    """Drop the pairs of transposes that tf2onnx leaves between convolutions. They keep a residual sum out of int8."""
    before: dict[str, str] = {}  # a tensor with its channels last -> the same with them first
    same: dict[str, str] = {}
    nodes = []
    for node in map(copy.deepcopy, graph.node):
        node.input[:] = [same.get(name, name) for name in node.input]
        order, result = next((list(a.ints) for a in node.attribute if a.name == "perm"), None), node.output[0]
        nodes.append(node)
        if order == _TO_LAST:
            before[result] = node.input[0]
        elif order == _TO_FIRST and node.input[0] in before:
            same[result] = before[node.input[0]]
        elif node.op_type in ("Add", "Relu") and all(name in before for name in node.input):
            node.input[:] = [before[name] for name in node.input]
            node.output[0] = before[result] = f"{result}/first"
            nodes.append(helper.make_node("Transpose", node.output, [result], f"{node.name}/last", perm=_TO_LAST))
    nodes = [node for node in nodes if node.output[0] not in same]
    read = {name for node in nodes for name in node.input} | {value.name for value in graph.output}
    del graph.node[:]
    graph.node.extend(node for node in nodes if node.output[0] in read or node.output[0] not in before)


def _fuse_pool_padding(graph: onnx.GraphProto) -> None:
    """Zeros around a ReLU's output never win a maximum, so the pool can pad. Apart, the two take 50 times as long."""
    makers = {node.output[0]: node for node in graph.node}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for pool in [node for node in graph.node if node.op_type == "MaxPool"]:
        pad = makers[pool.input[0]]
        if pad.op_type == "Pad" and makers[pad.input[0]].op_type == "Relu":
            margins = numpy_helper.to_array(constants[pad.input[1]])[[2, 3, 6, 7]]
            pool.attribute.append(helper.make_attribute("pads", margins.tolist()))
            pool.input[0] = pad.input[0]
            graph.node.remove(pad)


def _fuse_dense_layers(graph: onnx.GraphProto) -> None:
    """A product with a kernel, and the bias after it, become one Gemm, which int8 can then replace whole."""
    products = {n.output[0]: n for n in graph.node if n.op_type == "MatMul" and n.input[1].endswith(".kernel")}
    for node in list(graph.node):
        if node.op_type == "Add" and (product := products.get(node.input[0])):
            node.op_type = "Gemm"
            node.input[:] = [*product.input, node.input[1]]
            graph.node.remove(product)


def _supply(node: tf.compat.v1.NodeDef, name: str, variable: tf.Variable) -> None:
    dtype = tf.compat.v1.AttrValue(type=tf.float32.as_datatype_enum)
    if name.endswith(".kernel"):
        _rewrite(node, "Placeholder", dtype=dtype, shape=tf.compat.v1.AttrValue(shape=variable.shape.as_proto()))
    else:
        _rewrite(
            node, "Const", dtype=dtype, value=tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(variable.numpy()))
        )


def _rewrite(node: tf.compat.v1.NodeDef, op: str, **attributes: tf.compat.v1.AttrValue) -> None:
    node.op = op
    node.attr.clear()
    node.ClearField("experimental_type")
    for name, value in attributes.items():
        node.attr[name].CopyFrom(value)
