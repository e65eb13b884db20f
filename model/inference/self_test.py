"""Whether a version, on this machine and runtime, still finds what it found when it was made."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model.config import InputSpec, Shape
from model.imaging import images, rendering
from model.imaging.detections import Detections, pairwise_iou
from model.imaging.views import View
from model.inference.backend import Backend
from model.store.manifest import SELF_TEST_IMAGE, BadVersionError, Expected, Manifest


def self_test_input(folder: Path, spec: InputSpec) -> tuple[np.ndarray, list[Shape]]:
    """The image is stored at the network's size, so that no resampling stands between it and the model."""
    try:
        image = images.decode((folder / SELF_TEST_IMAGE).read_bytes())
    except images.ImageError as error:
        raise BadVersionError(f"{SELF_TEST_IMAGE} {error}") from error
    size = image.height, image.width
    return rendering.render(image, View((0, 0, image.width, image.height), size, spec.padded(*size)))[None], [size]


def self_test(backend: Backend, folder: Path, manifest: Manifest, precision: str = "float32") -> None:
    found = backend(*self_test_input(folder, manifest.config.input))[0]
    if len(found.classes) and found.classes.max() >= len(manifest.classes):
        raise BadVersionError(f"It detects more classes than the {len(manifest.classes)} that its manifest names.")
    require_recurrence(found, manifest.int8.self_test if precision == "int8" and manifest.int8 else manifest.self_test)


def require_recurrence(found: Detections, recorded: Sequence[Expected]) -> None:
    """Most recorded detections must recur. Not all, and not exactly: CPUs and GPUs round differently."""
    recurring = sum(
        bool(
            np.any(
                (pairwise_iou(np.array([expected.box]), found.boxes)[0] >= 0.8)
                & (np.abs(found.scores - expected.score) <= 0.05)
                & (found.classes == expected.class_index)
            )
        )
        for expected in recorded
    )
    if 2 * recurring <= len(recorded):
        raise BadVersionError(f"It failed its self-test: {recurring} of the {len(recorded)} recorded detections recur.")
