"""Which of a view's detections the mask head is run for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.config import Shape
from model.imaging.detections import Detections
from model.inference.backend import Backend


class MaskChoice(NamedTuple):
    """Plain values, so that it can be sent to a worker."""

    thresholds: list[float]  # for each class; above 1 for one that is not wanted
    most: int | None = None

    def rows(self, found: Detections) -> np.ndarray:
        return np.flatnonzero(found.scores >= np.array(self.thresholds, found.scores.dtype)[found.classes])[: self.most]

    def among(self, views: int) -> "MaskChoice":
        """Of an image that has so many. A view's best need not be the image's: merging may drop them."""
        return self if views == 1 else self._replace(most=None)

    def attach(self, found: Detections, grids: np.ndarray) -> Detections:
        """`grids` [K, M, M] are those of its rows."""
        masks = np.full(len(found.scores), None)
        for row, grid in zip(self.rows(found), grids, strict=True):
            masks[row] = grid
        return found._replace(masks=masks)


def run(
    backend: Backend, pixels: np.ndarray, sizes: Sequence[Shape], choices: Sequence[MaskChoice | None]
) -> list[tuple[Detections, np.ndarray]]:
    """Each view's detections, and the grids of its choice's rows. Without any choice, no work is done for masks."""
    if not any(choices):
        return [(found, np.zeros(0, np.uint8)) for found in backend(pixels, sizes)]

    def pick(position: int, found: Detections) -> np.ndarray:
        return found.boxes[choice.rows(found)] if (choice := choices[position]) else found.boxes[:0]

    return backend.with_masks(pixels, sizes, pick)


def attached(
    results: Sequence[tuple[Detections, np.ndarray]], choices: Sequence[MaskChoice | None]
) -> list[Detections]:
    pairs = zip(results, choices, strict=True)
    return [choice.attach(found, grids) if choice else found for (found, grids), choice in pairs]


def detect(
    backend: Backend, pixels: np.ndarray, sizes: Sequence[Shape], choices: Sequence[MaskChoice | None]
) -> list[Detections]:
    return attached(run(backend, pixels, sizes, choices), choices)
