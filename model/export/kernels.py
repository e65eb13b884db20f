"""Supplying a converted graph with its weights, which it only names until then."""

import copy
from collections.abc import Iterator, Mapping

import numpy as np
import onnx
import onnxruntime

from model.inference.onnx import open_session
from model.store.manifest import VARIABLES, StoredTensor


def embed(graph: onnx.ModelProto, state: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """A copy that holds its weights."""
    result = copy.deepcopy(graph)
    for tensor in _emptied(result, state):
        tensor.raw_data = state[tensor.name].tobytes()
    return result


def link(graph: onnx.ModelProto, index: Mapping[str, StoredTensor]) -> onnx.ModelProto:
    """A copy that reads its weights from the variables of the SavedModel beside it."""
    result = copy.deepcopy(graph)
    for tensor in _emptied(result, index):
        tensor.data_location, stored = onnx.TensorProto.EXTERNAL, index[tensor.name]
        for key, value in {"location": VARIABLES, "offset": stored.offset, "length": stored.length}.items():
            tensor.external_data.add(key=key, value=str(value))
    return result


def session(graph: onnx.ModelProto, state: Mapping[str, np.ndarray]) -> onnxruntime.InferenceSession:
    """On one thread: an image for each core is faster than all cores on one image."""
    read = {tensor.name: state[tensor.name] for tensor in graph.graph.initializer if tensor.name in state}
    index = {name: StoredTensor(offset=0, shape=value.shape) for name, value in read.items()}
    return open_session(link(graph, index).SerializeToString(), threads=1, weights=read)


def _emptied(graph: onnx.ModelProto, names: Mapping[str, object]) -> Iterator[onnx.TensorProto]:
    for tensor in graph.graph.initializer:
        if tensor.name in names:
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            yield tensor
