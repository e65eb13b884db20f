"""Running a stored version. `python -m model.inference.saved_model DIR` loads one and runs its self-test."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model import runtime
from model.config import InputSpec, Shape
from model.errors import run_command
from model.imaging import images, merging, rendering, views
from model.imaging.detections import Detections, pairwise_iou, unbatch
from model.store.manifest import SELF_TEST_IMAGE, BadVersionError, Manifest, read_manifest

DEFAULT_SIGNATURE = "serving_default"
CPU_SIGNATURE = "serving_cpu"  # optional: the same function, by methods that suit a CPU

_OUTPUTS = {"boxes", "scores", "classes", "count"}


class SavedDetector:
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
        if inputs != {"images": "uint8", "image_sizes": "int32"} or not set(signature.structured_outputs) >= _OUTPUTS:
            raise BadVersionError(
                f"It has the wrong signature: {sorted(inputs)} -> {sorted(signature.structured_outputs)}, "
                f"not images (uint8) and image_sizes (int32) -> {', '.join(sorted(_OUTPUTS))}."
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

    def detect(self, spec: InputSpec, picture: images.DecodedImage) -> Detections:
        plan = views.plan(spec, picture.width, picture.height)
        return merging.merge(spec, plan, [self(rendering.render(picture, view)[None], [view.size])[0] for view in plan])

    def self_test(self, folder: Path, manifest: Manifest) -> None:
        """Most recorded detections must recur. Not all, and not exactly: CPUs and GPUs round differently."""
        found = self(*self_test_input(folder, manifest.config.input))[0]
        if len(found.classes) and found.classes.max() >= len(manifest.classes):
            raise BadVersionError(f"It detects more classes than the {len(manifest.classes)} that its manifest names.")
        recurring = sum(
            bool(
                np.any(
                    (pairwise_iou(np.array([expected.box]), found.boxes)[0] >= 0.8)
                    & (np.abs(found.scores - expected.score) <= 0.05)
                    & (found.classes == expected.class_index)
                )
            )
            for expected in manifest.self_test
        )
        if 2 * recurring <= len(manifest.self_test):
            raise BadVersionError(
                f"It failed its self-test: {recurring} of the {len(manifest.self_test)} recorded detections recur."
            )


def self_test_input(folder: Path, spec: InputSpec) -> tuple[np.ndarray, list[Shape]]:
    """The image is stored at the network's size, so that no resampling stands between it and the model."""
    try:
        picture = images.decode((folder / SELF_TEST_IMAGE).read_bytes())
    except images.ImageError as error:
        raise BadVersionError(f"{SELF_TEST_IMAGE} {error}") from error
    size = picture.height, picture.width
    view = views.View((0, 0, picture.width, picture.height), size, spec.padded(*size))
    return rendering.render(picture, view)[None], [size]


if __name__ == "__main__":
    runtime.prepare()
    _folder = Path(sys.argv[1])
    run_command(lambda: SavedDetector(_folder).self_test(_folder, read_manifest(_folder)))
