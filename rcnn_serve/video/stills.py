"""Telling whether a frame shows anything new. If only noise and light have changed, the model need not see it."""

from functools import cached_property

import numpy as np

from model.config import InputSpec
from rcnn_serve.video.frame import DeferredPicture

_CELL = 4  # of the model's pixels, which are averaged: half of the smallest object that it finds
_MOST_LIGHT = 0.25  # the share by which the picture may brighten or darken. Beyond it, the model may see other things
_NEVER_LIGHT = 92  # levels of 255: more than that and the most noise together
_NOISE = 8 * 1.4826  # in median differences: eight standard deviations, since compression makes noise lumpy
# By the side of the patch of cells that is averaged: the levels of 255 that are always noise, and that never are.
_LEVELS = {1: (12.0, 26.0), 2: (8.0, 16.0), 4: (5.5, 10.0)}


class StillFrames:
    """For one video. Each frame is compared with the last that had changed, so slow motion adds up."""

    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self._reference: _Reference | None = None
        self._size = 0, 0

    def is_new(self, picture: DeferredPicture) -> bool:
        scale = self._spec.tiling.scale if self._spec.tiling else 0
        scale = max(scale, min(self._spec.long_side / max(picture.size), self._spec.short_side / min(picture.size)))
        cells = np.ascontiguousarray(picture.averaged(max(_CELL / scale, 2)).transpose(2, 0, 1), np.float32)
        if self._reference and picture.size == self._size and not self._reference.differs(cells):
            return False
        self._reference, self._size = _Reference(cells), picture.size
        return True


class _Reference:
    def __init__(self, cells: np.ndarray) -> None:
        self._cells = cells  # [3, H, W]

    def differs(self, cells: np.ndarray) -> bool:
        if cells.shape != self._cells.shape:
            return True
        change = cells - self._cells
        if np.abs(change).max() > _NEVER_LIGHT:  # most busy frames end here, before the fit
            return True
        terms, inverse, most = self._light
        light = ((inverse @ (terms @ change.reshape(3, -1, 1))).swapaxes(1, 2) @ terms).reshape(cells.shape)
        return bool((np.abs(light) > most).any()) or _is_more_than_noise(change - light)

    @cached_property
    def _light(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Light adds to each colour and multiplies it, more at one side of the picture than at the other.

        Returns the terms [3, 6, H * W], what solves for their weights, and the most that they may add up to.
        """
        mean = self._cells.mean((1, 2), keepdims=True)
        down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in self._cells.shape[1:])
        ones, contrast = np.ones_like(self._cells), (self._cells - mean) / 64
        terms = np.stack([part * slope for part in (ones, contrast) for slope in (1, across, down[:, None])], 1)
        terms = terms.reshape(3, 6, -1)
        inverse = np.linalg.inv(terms @ terms.swapaxes(1, 2) + np.eye(6, dtype=np.float32))
        return terms, inverse, _MOST_LIGHT * np.maximum(self._cells, mean) + 2


def _is_more_than_noise(change: np.ndarray) -> bool:
    for side, (least, most) in _LEVELS.items():
        if side > 1:
            change = _halved(change)
        size = np.abs(change)
        if (largest := size.max(initial=0)) > least and largest > min(most, _NOISE * np.median(size.ravel()[::7])):
            return True
    return False


def _halved(cells: np.ndarray) -> np.ndarray:
    rows = cells[:, :-1:2] + cells[:, 1::2]
    return np.asarray((rows[:, :, :-1:2] + rows[:, :, 1::2]) / 4)
