"""Running an ONNX graph on the CPU, with ONNX Runtime."""

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime

from model import runtime
from model.config import MASK_MAPS, Shape
from model.imaging.detections import Detections, unbatch
from model.inference.backend import INPUTS, OUTPUTS, Outlined, Pick, outline
from model.store.manifest import MASK_FILES, ONNX_FILES, BadVersionError

T = TypeVar("T")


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

    def __init__(self, folder: Path, precision: str) -> None:
        self._cores, self._graph = runtime.usable_cores(), folder / ONNX_FILES[precision]
        self._mask_graph = folder / MASK_FILES[precision]
        self._session = functools.cache(open_session)  # by graph and threads, each when it is first needed
        self._pool = ThreadPoolExecutor(self._cores)
        try:
            self._session(self._graph, self._cores)
        except MemoryError:
            raise
        except Exception as error:
            if "bad_alloc" in str(error):
                raise MemoryError from error
            reason = str(error).strip()[:300]
            raise BadVersionError(f"ONNX Runtime cannot load {self._graph.name}: {reason}") from error

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        return self._each(pixels, sizes, OUTPUTS, lambda position, found, outputs, threads: found)

    def with_masks(self, pixels: np.ndarray, sizes: Sequence[Shape], pick: Pick) -> list[Outlined]:
        def finish(position: int, found: Detections, outputs: Mapping[str, np.ndarray], threads: int) -> Outlined:
            head, maps = self._session(self._mask_graph, threads), {name: outputs[name][None] for name in MASK_MAPS}
            return found, outline(lambda boxes: head.run(None, {"boxes": boxes, **maps})[0], pick(position, found))

        return self._each(pixels, sizes, (*OUTPUTS, *MASK_MAPS), finish)

    def _each(
        self,
        pixels: np.ndarray,
        sizes: Sequence[Shape],
        names: Sequence[str],
        finish: Callable[[int, Detections, Mapping[str, np.ndarray], int], T],
    ) -> list[T]:
        """What `finish` makes of each image's position, its detections, its outputs, and the threads that it has."""
        is_shared_out = self._cores > 1 and not len(pixels) % self._cores
        threads, count = (1, 1) if is_shared_out else (self._cores, len(pixels))
        session = self._session(self._graph, threads)

        def run(first: int) -> list[T]:
            feed = as_inputs(pixels[first : first + count], sizes[first : first + count])
            outputs = dict(zip(names, session.run(names, feed), strict=True))
            return [
                finish(first + n, found, {name: rows[n] for name, rows in outputs.items()}, threads)
                for n, found in enumerate(unbatch(outputs))
            ]

        return [each for (each,) in self._pool.map(run, range(len(pixels)))] if is_shared_out else run(0)


def as_inputs(pixels: np.ndarray, sizes: Sequence[Shape]) -> dict[str, np.ndarray]:
    return dict(zip(INPUTS, (pixels, np.asarray(sizes, np.int32)), strict=True))
