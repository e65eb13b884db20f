"""Running a version's SavedModel with TensorFlow."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from model.config import Shape
from model.imaging.detections import Detections, unbatch
from model.inference import xla_cache
from model.inference.backend import OUTPUTS
from model.inference.devices import is_out_of_memory
from model.store.manifest import BadVersionError

DEFAULT_SIGNATURE = "serving_default"

Signature = Callable[..., dict[str, Any]]


class SavedModelBackend:
    """On the CPU, whether or not TensorFlow sees a GPU."""

    def __init__(self, folder: Path) -> None:
        import tensorflow as tf

        with tf.device("CPU"):
            self._module = load_module(folder)
        self._signature = self._module.signatures[DEFAULT_SIGNATURE]
        self._running = threading.Lock()  # calls of one function at once collide in its temporary variables

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        """pixels uint8 [B, H, W, 3], and each image's size before padding."""
        import tensorflow as tf

        with self._running, tf.device("CPU"):
            return _run(self._signature, pixels, np.asarray(sizes, np.int32))


class Program(NamedTuple):
    """An input that XLA compiles for."""

    rows: int
    shape: Shape


class CompiledBackend:
    """XLA compiles for each input shape. So a batch is padded to a power of two, and to one of `shapes`."""

    def __init__(self, signature: Signature, shapes: Sequence[Shape]) -> None:
        import tensorflow as tf

        # One trace, made now. A trace's name counts the tensors made before it, and is part of the cache's key.
        self._function = tf.function(
            lambda images, image_sizes: signature(images=images, image_sizes=image_sizes),
            [tf.TensorSpec([None, None, None, 3], tf.uint8), tf.TensorSpec([None, 2], tf.int32)],
            jit_compile=True,
            autograph=False,
        )
        self._function.get_concrete_function()
        self.shapes = shapes
        self.ready: set[Program] = set()

    @classmethod
    def load(cls, folder: Path, shapes: Sequence[Shape]) -> "CompiledBackend":
        module = load_module(folder)  # which owns the variables
        return cls(lambda **feed: module.signatures[DEFAULT_SIGNATURE](**feed), shapes)

    def program_for(self, count: int, height: int, width: int) -> Program:
        shape = next((s for s in self.shapes if s[0] >= height and s[1] >= width), (height, width))
        return Program(1 << (count - 1).bit_length(), shape)

    def programs(self, max_batch: int) -> list[Program]:
        """All that such batches can need, the smallest batches first."""
        return [Program(1 << n, shape) for n in range((max_batch - 1).bit_length() + 1) for shape in self.shapes]

    def compile(self, program: Program) -> None:
        if program not in self.ready:
            self(np.zeros((program.rows, *program.shape, 3), np.uint8), [program.shape] * program.rows)

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        count, height, width, _ = pixels.shape
        rows, shape = program = self.program_for(count, height, width)
        if (rows, *shape) != (count, height, width):
            pixels = np.pad(pixels, [(0, rows - count), (0, shape[0] - height), (0, shape[1] - width), (0, 0)])
        found = _run(self._function, pixels, np.resize(np.asarray(sizes, np.int32), (rows, 2)))[:count]
        if program not in self.ready:
            xla_cache.seal()
            self.ready.add(program)
        return found


def _run(signature: Signature, pixels: np.ndarray, sizes: np.ndarray) -> list[Detections]:
    import tensorflow as tf

    outputs = signature(images=tf.convert_to_tensor(pixels), image_sizes=tf.convert_to_tensor(sizes))
    return unbatch({name: value.numpy() for name, value in outputs.items()})


def load_module(folder: Path) -> Any:
    import tensorflow as tf

    try:
        module = tf.saved_model.load(str(folder))
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        if isinstance(error, tf.errors.InternalError):  # the device's fault, and not the files'
            raise
        raise BadVersionError(f"TensorFlow cannot load it: {str(error).strip()[:300]}") from error
    if DEFAULT_SIGNATURE not in module.signatures:
        raise BadVersionError(f"It has no signature named {DEFAULT_SIGNATURE}.")
    signature = module.signatures[DEFAULT_SIGNATURE]
    inputs = {name: spec.dtype.name for name, spec in signature.structured_input_signature[1].items()}
    if inputs != {"images": "uint8", "image_sizes": "int32"} or not set(signature.structured_outputs) >= {*OUTPUTS}:
        raise BadVersionError(
            f"It has the wrong signature: {sorted(inputs)} -> {sorted(signature.structured_outputs)}, "
            f"not images (uint8) and image_sizes (int32) -> {', '.join(sorted(OUTPUTS))}."
        )
    return module
