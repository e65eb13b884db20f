"""Running a frozen backbone to fill the feature cache: in int8 on a CPU, and with TensorFlow on a GPU."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import tensorflow as tf

from model.config import Shape
from model.export import calibration, int8, kernels, onnx_graph
from model.export.saved_model import SIGNATURE
from model.inference.onnx import as_inputs
from model.network.backbone import Backbone

Extract = Callable[[np.ndarray, Sequence[Shape]], dict[str, np.ndarray]]


class Extractors:
    """Each is built when it is first used, so a run with a full cache pays for none. Threads may share them."""

    def __init__(self, frozen: Backbone, feeds: Callable[[], list[calibration.Feed]], on_cpu: bool) -> None:
        self._frozen, self._feeds, self._on_cpu = frozen, feeds, on_cpu
        self._function = tf.function(
            lambda images, image_sizes: frozen(images, image_sizes), SIGNATURE, autograph=False
        )
        self._graph: onnx.ModelProto | None = None
        self._built: dict[bool, Extract] = {}
        self._lock = threading.Lock()

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape], exact: bool) -> dict[str, np.ndarray]:
        with self._lock:
            if exact not in self._built:
                self._built[exact] = self._onnx(exact) if self._on_cpu else self._tensorflow
            extract = self._built[exact]
        return extract(pixels, sizes)

    def release(self) -> None:
        self._built.clear()

    def _tensorflow(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> dict[str, np.ndarray]:
        return {name: level.numpy() for name, level in self._function(pixels, np.asarray(sizes, np.int32)).items()}

    def _onnx(self, exact: bool) -> Extract:
        if self._graph is None:
            self._graph = onnx_graph.convert(self._function.get_concrete_function(), self._frozen.variables_by_name())
        graph, state, names = self._graph, self._frozen.state(), list(self._frozen.specs)
        if not exact:
            graph = int8.quantize(graph, state, calibration.measure(graph, state, self._feeds()))
        # An image for each core is faster than all cores on one image.
        session = kernels.session(graph, state)
        return lambda pixels, sizes: dict(zip(names, session.run(names, as_inputs(pixels, sizes)), strict=True))
