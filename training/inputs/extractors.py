"""Running a frozen backbone to fill the feature cache: in int8 on a CPU, and with TensorFlow on a GPU."""

import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from model.config import Shape
from model.export import calibration, int8, kernels, onnx_graph
from model.export.saved_model import SIGNATURE
from model.inference.onnx import as_inputs
from model.network.backbone import Backbone
from training.inputs.cache import Extractor


class Extractors:
    """It is built when it is first used, so a run with a full cache does not pay for it. Threads may share it."""

    def __init__(self, frozen: Backbone, feeds: Callable[[], list[calibration.Feed]], on_cpu: bool) -> None:
        self._frozen, self._feeds, self._lock = frozen, feeds, threading.Lock()
        self._function = tf.function(
            lambda images, image_sizes: frozen(images, image_sizes), SIGNATURE, autograph=False
        )
        self._extract: Extractor | None = None if on_cpu else self._tensorflow

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> Mapping[str, np.ndarray]:
        with self._lock:
            self._extract = self._extract or self._int8()
        return self._extract(pixels, sizes)

    def _tensorflow(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> dict[str, np.ndarray]:
        return {name: level.numpy() for name, level in self._function(pixels, np.asarray(sizes, np.int32)).items()}

    def _int8(self) -> Extractor:
        graph = onnx_graph.convert(self._function.get_concrete_function(), self._frozen.variables_by_name())
        state, names = self._frozen.state(), list(self._frozen.specs)
        session = kernels.session(int8.quantize(graph, state, calibration.measure(graph, state, self._feeds())), state)
        return lambda pixels, sizes: dict(zip(names, session.run(names, as_inputs(pixels, sizes)), strict=True))
