"""Running a frozen trunk to fill the feature cache: in int8 on a CPU, and with TensorFlow on a GPU."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import onnx
import tensorflow as tf

from model.config import Shape
from model.export import calibration, int8, kernels, onnx_graph
from model.export.saved_model import SIGNATURE
from model.inference.backend import INPUTS
from model.inference.onnx import open_session
from model.network.detector import Detector

Extract = Callable[[np.ndarray, Sequence[Shape]], list[np.ndarray]]


class Extractors:
    """Each is built when it is first used, so a run with a full cache pays for none. Threads may share them."""

    def __init__(self, frozen: Detector, feeds: Callable[[], list[calibration.Feed]], on_cpu: bool) -> None:
        self._frozen, self._feeds, self._on_cpu = frozen, feeds, on_cpu
        self._function = tf.function(self._named_maps, SIGNATURE, autograph=False)
        self._graph: onnx.ModelProto | None = None
        self._built: dict[bool, Extract] = {}
        self._lock = threading.Lock()

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape], exact: bool) -> list[np.ndarray]:
        with self._lock:
            if exact not in self._built:
                self._built[exact] = self._onnx(exact) if self._on_cpu else self._tensorflow
            extract = self._built[exact]
        return extract(pixels, sizes)

    def release(self) -> None:
        self._built.clear()

    def _named_maps(self, images: tf.Tensor, image_sizes: tf.Tensor) -> dict[str, tf.Tensor]:
        return {f"map{n}": level for n, level in enumerate(self._frozen.extract(images, image_sizes))}

    def _tensorflow(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[np.ndarray]:
        return [level.numpy() for _, level in sorted(self._function(pixels, np.asarray(sizes, np.int32)).items())]

    def _onnx(self, exact: bool) -> Extract:
        if self._graph is None:
            self._graph = onnx_graph.convert(self._function.get_concrete_function(), self._frozen.variables_by_name())
        state = self._frozen.state()
        graph = self._graph
        if not exact:
            graph = int8.quantize(graph, state, calibration.measure(graph, state, self._feeds()))
        # An image for each core is faster than all cores on one image.
        session = open_session(kernels.embed(graph, state).SerializeToString(), threads=1)
        return lambda pixels, sizes: list(session.run(None, {INPUTS[0]: pixels, INPUTS[1]: np.array(sizes, np.int32)}))
