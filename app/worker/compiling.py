"""Answering while a GPU's programs are still being compiled."""

import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from app.worker.protocol import WARNING
from model.config import Shape
from model.imaging.detections import Detections
from model.inference.backend import Backend, Outlined, Pick
from model.inference.failover import describe
from model.inference.saved_model import CompiledBackend, Program


class Compiling:
    """A backend that never waits for the compiler. A batch runs in the largest parts that are ready, or on the CPU."""

    def __init__(self, compiled: CompiledBackend, on_cpu: Callable[[], Backend]) -> None:
        self._compiled, self._load_stand_in = compiled, on_cpu
        self._stand_in: Backend | None = None
        self._coming = set(compiled.programs(1))
        self._lock = threading.Lock()

    def compile_all(self, max_batch: int) -> None:
        for program in self._compiled.programs(max_batch):
            try:
                self._compiled.compile(program)
            except Exception as error:  # such as a batch that the card has no room for. Smaller ones serve
                print(f"{WARNING}A batch of {program.rows} at {program.shape} cannot be compiled. {describe(error)}")
            with self._lock:
                self._coming.discard(program)
                if not self._coming:
                    self._stand_in = None

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        return [found for backend, part in self._parts(pixels) for found in backend(pixels[part], sizes[part])]

    def with_masks(self, pixels: np.ndarray, sizes: Sequence[Shape], pick: Pick) -> list[Outlined]:
        def run(backend: Backend, part: slice) -> list[Outlined]:
            return backend.with_masks(pixels[part], sizes[part], lambda n, found: pick(part.start + n, found))

        return [outlined for backend, part in self._parts(pixels) for outlined in run(backend, part)]

    def _parts(self, pixels: np.ndarray) -> Iterator[tuple[Backend, slice]]:
        start = 0
        while start < len(pixels):
            rows, shape = self._compiled.program_for(*pixels[start:].shape[:3])
            while rows > 1 and Program(rows, shape) not in self._compiled.ready:
                rows //= 2
            if stand_in := self._stand_in_for(Program(rows, shape)):
                rows = len(pixels)
            yield stand_in or self._compiled, slice(start, start + rows)
            start += rows

    def _stand_in_for(self, program: Program) -> Backend | None:
        with self._lock:
            if program in self._compiled.ready or program not in self._coming:
                return None
            self._stand_in = self._stand_in or self._load_stand_in()
            return self._stand_in
