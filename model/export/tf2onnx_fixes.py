"""Corrections to tf2onnx. Each changes the library for the whole process, from the moment that this is imported."""

from typing import Any

from tf2onnx.graph import Graph
from tf2onnx.handler import tf_op
from tf2onnx.onnx_opset import controlflow

_replace_all_inputs, _inline_subgraph = Graph.replace_all_inputs, controlflow.inline_subgraph


class _FloorDivision:
    """`%` and `//` for integers. tf2onnx's own round towards zero, which turns `-side % 32` from a pad into a crop."""

    @classmethod
    def version_10(cls, graph: Any, node: Any, **_: object) -> None:
        if node.type == "FloorDiv":
            rest = graph.make_node("Mod", node.input).output[0]
            graph.replace_input(node, node.input[0], graph.make_node("Sub", [node.input[0], rest]).output[0], 0)
        node.type = {"FloorMod": "Mod", "FloorDiv": "Div"}[node.type]


def _replace_in_readers(graph: Any, old_input: str, new_input: str, ops: list[Any] | None = None) -> None:
    """tf2onnx renames each tensor of a branch, and each time records every node of the branch as its reader."""
    _replace_all_inputs(graph, old_input, new_input, ops and [node for node in ops if old_input in node.input])


def _inline_alone(parent: Any, graph: Any, scope: str, binding: dict[str, str]) -> Any:
    """tf2onnx makes a deep copy of a loop's condition, which would take the whole model along as its parent."""
    owner, graph.parent_graph = graph.parent_graph, None
    try:
        return _inline_subgraph(parent, graph, scope, binding)
    finally:
        graph.parent_graph = owner


tf_op(["FloorMod", "FloorDiv"])(_FloorDivision)
Graph.replace_all_inputs, controlflow.inline_subgraph = _replace_in_readers, _inline_alone
