"""Running a version's SavedModel with TensorFlow."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model.config import Shape
from model.imaging.detections import Detections, unbatch
from model.inference.backend import OUTPUTS
from model.store.manifest import BadVersionError

DEFAULT_SIGNATURE = "serving_default"
CPU_SIGNATURE = "serving_cpu"  # optional: the same function, by methods that suit a CPU


class SavedModelBackend:
    """With `compiled`, the whole signature runs under XLA, and batches are padded to powers of two."""

    def __init__(self, folder: Path, compiled: bool = False) -> None:
        import tensorflow as tf

        try:
            self._module = tf.saved_model.load(str(folder))
        except (MemoryError, tf.errors.ResourceExhaustedError):
            raise
        except Exception as error:
            raise BadVersionError(f"TensorFlow cannot load it: {str(error).strip()[:300]}") from error
        signatures = self._module.signatures
        if DEFAULT_SIGNATURE not in signatures:
            raise BadVersionError(f"It has no signature named {DEFAULT_SIGNATURE}.")
        on_cpu = not compiled and not tf.config.get_visible_devices("GPU")
        signature = signatures[CPU_SIGNATURE if on_cpu and CPU_SIGNATURE in signatures else DEFAULT_SIGNATURE]
        inputs = {name: spec.dtype.name for name, spec in signature.structured_input_signature[1].items()}
        if inputs != {"images": "uint8", "image_sizes": "int32"} or not set(signature.structured_outputs) >= {*OUTPUTS}:
            raise BadVersionError(
                f"It has the wrong signature: {sorted(inputs)} -> {sorted(signature.structured_outputs)}, "
                f"not images (uint8) and image_sizes (int32) -> {', '.join(sorted(OUTPUTS))}."
            )
        self._compiled = compiled
        self._run = (
            tf.function(lambda **feed: signature(**feed), jit_compile=True, autograph=False) if compiled else signature
        )
        self._to_tensor = tf.convert_to_tensor

    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        """pixels uint8 [B, H, W, 3], and each image's size before padding."""
        count, sides = len(pixels), np.asarray(sizes, np.int32)
        if self._compiled:  # XLA compiles once for each batch size
            rows = np.arange(1 << (count - 1).bit_length()) % count
            pixels, sides = pixels[rows], sides[rows]
        outputs = self._run(images=self._to_tensor(pixels), image_sizes=self._to_tensor(sides))
        return unbatch({name: value.numpy() for name, value in outputs.items()})[:count]
