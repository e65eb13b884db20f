"""Running a version's SavedModel with TensorFlow."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from model.config import MASK_MAPS, Shape
from model.imaging.detections import Detections, unbatch
from model.inference import xla_cache
from model.inference.backend import MASKS_AT_ONCE, OUTPUTS, Outlined, Pick, outline
from model.inference.devices import is_out_of_memory
from model.store.manifest import BadVersionError

DEFAULT_SIGNATURE = "serving_default"
# A version with a mask head has these too. The first also gives the maps that the second reads.
MAPS_SIGNATURE, MASKS_SIGNATURE = "with_maps", "masks"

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
            return _detections(_run(self._signature, pixels, np.asarray(sizes, np.int32)))

    def with_masks(self, pixels: np.ndarray, sizes: Sequence[Shape], pick: Pick) -> list[Outlined]:
        import tensorflow as tf

        signatures = self._module.signatures
        with self._running, tf.device("CPU"):
            outputs = _run(signatures[MAPS_SIGNATURE], pixels, np.asarray(sizes, np.int32))
            return _outlined(signatures[MASKS_SIGNATURE], outputs, len(pixels), pick)


class Program(NamedTuple):
    """An input that XLA compiles for."""

    rows: int
    shape: Shape


class CompiledBackend:
    """XLA compiles for each input shape. So a batch is padded to a power of two, and to one of `shapes`."""

    def __init__(self, signature: Signature, shapes: Sequence[Shape], masks: Signature | None = None) -> None:
        """The maps that `masks` reads stay on the device, so one program serves with masks and without."""
        import tensorflow as tf

        # One trace, made now. A trace's name counts the tensors made before it, and is part of the cache's key.
        self._function = tf.function(
            lambda images, image_sizes: signature(images=images, image_sizes=image_sizes),
            [tf.TensorSpec([None, None, None, 3], tf.uint8), tf.TensorSpec([None, 2], tf.int32)],
            jit_compile=True,
            autograph=False,
        )
        self._function.get_concrete_function()
        self._masks = masks and tf.function(lambda **feed: masks(**feed), jit_compile=True, autograph=False)
        self.shapes = shapes
        self.ready: set[Program] = set()

    @classmethod
    def load(cls, folder: Path, shapes: Sequence[Shape]) -> "CompiledBackend":
        module = load_module(folder)  # which owns the variables
        name = MAPS_SIGNATURE if MAPS_SIGNATURE in module.signatures else DEFAULT_SIGNATURE
        return cls(lambda **feed: module.signatures[name](**feed), shapes, module.signatures.get(MASKS_SIGNATURE))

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
        return _detections(self._outputs(pixels, sizes))[: len(pixels)]

    def with_masks(self, pixels: np.ndarray, sizes: Sequence[Shape], pick: Pick) -> list[Outlined]:
        """The head is compiled when it is first needed, once for each shape."""
        assert self._masks is not None
        return _outlined(self._masks, self._outputs(pixels, sizes), len(pixels), pick, MASKS_AT_ONCE)

    def _outputs(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> dict[str, Any]:
        count, height, width, _ = pixels.shape
        rows, shape = program = self.program_for(count, height, width)
        if (rows, *shape) != (count, height, width):
            pixels = np.pad(pixels, [(0, rows - count), (0, shape[0] - height), (0, shape[1] - width), (0, 0)])
        outputs = _run(self._function, pixels, np.resize(np.asarray(sizes, np.int32), (rows, 2)))
        if program not in self.ready:
            xla_cache.seal()
            self.ready.add(program)
        return outputs


def _run(signature: Signature, pixels: np.ndarray, sizes: np.ndarray) -> dict[str, Any]:
    import tensorflow as tf

    return signature(images=tf.convert_to_tensor(pixels), image_sizes=tf.convert_to_tensor(sizes))


def _detections(outputs: Mapping[str, Any]) -> list[Detections]:
    return unbatch({name: outputs[name].numpy() for name in OUTPUTS})


def _outlined(masks: Signature, outputs: Mapping[str, Any], count: int, pick: Pick, rows: int = 0) -> list[Outlined]:
    """Of the first `count` images. Boxes are padded to `rows`."""
    import tensorflow as tf

    def head(position: int, boxes: np.ndarray) -> np.ndarray:
        padded = np.pad(boxes, [(0, 0), (0, max(rows - boxes.shape[1], 0)), (0, 0)])
        maps = {name: outputs[name][position : position + 1] for name in MASK_MAPS}
        return np.asarray(masks(boxes=tf.convert_to_tensor(padded), **maps)["masks"])[:, : boxes.shape[1]]

    return [(found, outline(partial(head, n), pick(n, found))) for n, found in enumerate(_detections(outputs)[:count])]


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
