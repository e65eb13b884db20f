"""Running a loaded version before it takes traffic, and timing it."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.worker.compiling import Compiling
from model.config import Shape
from model.inference.backend import Backend
from model.inference.failover import Loaded
from model.inference.saved_model import CompiledBackend
from model.store.manifest import Manifest

_TINY = 64, 64


def run(
    loaded: Loaded,
    manifest: Manifest,
    max_batch: int,
    another_is_serving: bool,
    on_cpu: Callable[[], Backend],
    progress: Callable[[], None],
) -> tuple[Loaded, float]:
    """Returns what is to answer, and the seconds that one image takes it."""
    if not isinstance(loaded.backend, CompiledBackend):
        return loaded, _warm_cpu(loaded, manifest, max_batch, another_is_serving)
    compiled = loaded.backend
    if another_is_serving:  # nobody waits for this one, so it takes over at its full speed
        for program in compiled.programs(max_batch):
            compiled.compile(program)
            progress()
        return loaded, _timed(compiled, compiled.shapes[-1], 1)
    singles = compiled.programs(1)
    compiled.compile(first := next((each for each in singles if each in compiled.ready), singles[0]))
    seconds, meanwhile = _timed(compiled, first.shape, 1), Compiling(compiled, on_cpu)
    threading.Thread(target=meanwhile.compile_all, args=[max_batch], daemon=True).start()
    return replace(loaded, backend=meanwhile), seconds


def _warm_cpu(loaded: Loaded, manifest: Manifest, max_batch: int, another_is_serving: bool) -> float:
    if loaded.name == "tensorflow":  # ONNX Runtime is as fast on a shape's first image as on its second
        for shape in manifest.input_shapes:
            seconds = _timed(loaded.backend, shape, 1)
            if another_is_serving:
                time.sleep(seconds)  # the version that is serving gets the cores back, and drains its queue
    else:
        _timed(loaded.backend, _TINY, max_batch)  # a full batch may open a second session
    return _timed(loaded.backend, max(manifest.input_shapes, key=lambda shape: shape[0] * shape[1]), 1)


def _timed(backend: Backend, shape: Shape, count: int) -> float:
    began = time.monotonic()
    backend(np.zeros((count, *shape, 3), np.uint8), [shape] * count)
    return time.monotonic() - began
