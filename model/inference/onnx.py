"""Running an ONNX graph on the CPU, with ONNX Runtime."""

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

from model import runtime
from model.config import Shape
from model.imaging.detections import Detections, unbatch
from model.inference.backend import INPUTS, OUTPUTS
from model.store.manifest import BadVersionError


def open_session(
    graph: Path | bytes, threads: int | None = None, weights: Mapping[str, np.ndarray] | None = None
) -> onnxruntime.InferenceSession:
    """`weights` are the values of the tensors that the graph marks as external."""
    onnxruntime.disable_telemetry_events()  # a host program may have started the runtime before it imported `model`
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised anyway
    options.intra_op_num_threads = threads or runtime.usable_cores()
    options.enable_mem_pattern = False  # it would hold a second block for each input shape, and saves no time
    # Idle threads would otherwise spin on the cores that decode the next images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if weights:
        values = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, weights.values())]
        options.add_external_initializers([*weights], values)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxBackend:
    """A batch with an image for every core gives each core its own, which is faster than all cores on each image."""

    def __init__(self, graph: Path) -> None:
        self._cores = runtime.usable_cores()
        self._single = functools.cache(lambda: open_session(graph, threads=1))
        self._pool = ThreadPoolExecutor(self._cores)
        try:
            self._session = open_session(graph)
        except MemoryError:
            raise
        except Exception as error:
            if "bad_alloc" in str(error):
                raise MemoryError from error
            raise BadVersionError(f"ONNX Runtime cannot load {graph.name}: {str(error).strip()[:300]}") from error

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        if self._cores == 1 or len(pixels) % self._cores:
            return _run(self._session, pixels, sizes)
        session = self._single()
        return list(self._pool.map(lambda image, size: _run(session, image[None], [size])[0], pixels, sizes))


def as_inputs(pixels: np.ndarray, sizes: Sequence[Shape]) -> dict[str, np.ndarray]:
    return dict(zip(INPUTS, (pixels, np.asarray(sizes, np.int32)), strict=True))


def _run(session: onnxruntime.InferenceSession, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
    return unbatch(dict(zip(OUTPUTS, session.run(OUTPUTS, as_inputs(pixels, sizes)), strict=True)))
