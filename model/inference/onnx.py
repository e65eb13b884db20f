"""Running an ONNX graph on the CPU, with ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from model import runtime
from model.config import Shape
from model.imaging.detections import Detections, unbatch
from model.inference.backend import INPUTS, OUTPUTS
from model.store.manifest import BadVersionError


def open_session(graph: Path | bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised anyway
    options.intra_op_num_threads = threads or runtime.usable_cores()
    # Idle threads would otherwise spin on the cores that decode the next images.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxBackend:
    def __init__(self, graph: Path) -> None:
        try:
            self._session = open_session(graph)
        except MemoryError:
            raise
        except Exception as error:
            if "bad_alloc" in str(error):
                raise MemoryError from error
            raise BadVersionError(f"ONNX Runtime cannot load {graph.name}: {str(error).strip()[:300]}") from error

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        feed = dict(zip(INPUTS, (pixels, np.asarray(sizes, np.int32)), strict=True))
        return unbatch(dict(zip(OUTPUTS, self._session.run(OUTPUTS, feed), strict=True)))
