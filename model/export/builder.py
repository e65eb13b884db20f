"""An ONNX graph that is written node by node."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    """Tensors are known by their names. What is asked for twice is made once."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.scope = ""  # starts each new name
        self._made: dict[Hashable, list[str]] = {}

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """The output of a node. An input is a tensor's name, or a constant."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [*map(self.name, inputs)]
        key = operator, *names, repr(attributes)
        if key not in self._made:
            name = f"{self.scope}/{operator}{len(self._made)}"
            self._made[key] = [f"{name}:{n}" for n in range(outputs)]
            self.graph.node.append(helper.make_node(operator, names, self._made[key], name, **attributes))
        return self._made[key]

    def name(self, value: Any) -> str:
        """Of a node's input. Python's whole numbers become int64, as ONNX wants for axes and shapes."""
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._made:
            self._made[key] = [f"{self.scope}/constant{len(self._made)}"]
            self.graph.initializer.append(numpy_helper.from_array(array, *self._made[key]))
        return self._made[key][0]


def prune(graph: onnx.GraphProto) -> set[str]:
    """Drop the nodes and constants that no output depends on. Returns the names of the tensors that one does."""
    needed = {value.name for value in graph.output}
    for position, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[position]
        else:
            needed.update(node.input, *(prune(each.g) for each in node.attribute if each.HasField("g")))
    listed: Any
    for listed in (graph.initializer, graph.value_info):
        for position in reversed([n for n, each in enumerate(listed) if each.name not in needed]):
            del listed[position]
    return needed
