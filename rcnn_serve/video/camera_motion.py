"""The camera's own motion: how far the whole view has shifted, as after a knock or in the wind."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft

from rcnn_serve.video import boxes, looks, motion
from rcnn_serve.video.regions import Point
from rcnn_serve.video.sightings import Sightings

_SIDE, _CELL = 256, 16  # pixels of the small grey picture that is compared, and of the cells that vote
_LEAST_TEXTURE = 2.0  # levels by which a cell's pixels differ from their mean, for it to have a vote
_LEAST_VOTES = 0.15  # of all cells. Fewer could be an object that the model has missed
_BETTER = 0.7  # the most error, as a share of the other's, with which a cell prefers one shift to another
_PEAKS, _LEAST_PEAK = 3, 0.25  # the shifts that are tried, and their height beside the best one's
_LEAST_RECOGNISED, _STRANGE_SECONDS = 0.3, 10.0  # if fewer cells match the reference for that long, it is renewed
_MOST_SHIFT = 0.15  # of a side, beyond which it is too
_LANDMARKS, _STILL_SPEED = 16, 0.15  # in a box's size each second
_LEAST_JERK, _AGREEMENT = 0.25, 0.12  # in a box's size


class _View(NamedTuple):
    grey: np.ndarray
    spectrum: np.ndarray


class CameraMotion:
    """For one video, whose frames have `size`. It compares the background with that of an earlier frame."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        columns, rows = (max(2, round(_SIDE * side / max(size) / _CELL)) * _CELL for side in size)
        self._shape, self._zoom = (rows, columns), np.divide((columns, rows), size)
        self._window = np.outer(np.hanning(rows), np.hanning(columns)).astype(np.float32) ** 0.5
        self._reference: _View | None = None
        self._shift = 0, 0  # of the latest frame against the reference: rows and columns
        self._recognised = 0.0  # when a frame last looked like the reference

    def shift(self, picture: Image.Image, seen: Sightings, tracks: np.ndarray, time: float) -> Point:
        """How far what stands still has moved in the picture, since the frame before."""
        doubled = picture.resize((2 * self._shape[1], 2 * self._shape[0]), Image.Resampling.NEAREST)
        grey = np.asarray(doubled.convert("L").reduce(2), np.float32)
        view, texture = _View(grey, fft.rfft2((grey - grey.mean()) * self._window)), _roughness(grey)
        has_vote = self._is_background(seen) & (texture >= _LEAST_TEXTURE)
        if self._reference is None or has_vote.mean() < _LEAST_VOTES:
            self._renew(view, time)
            return _shift_of_landmarks(tracks, seen)
        before, self._shift = self._shift, self._best_shift(view, has_vote)
        x, y = (np.subtract(self._shift, before)[::-1] / self._zoom).tolist()
        # Each renewal adds a rounding error, so a reference is kept for as long as the scene looks like it.
        is_due = time - self._recognised > _STRANGE_SECONDS / 2
        if is_due and (self._errors(view, self._shift) < _BETTER * texture)[has_vote].mean() >= _LEAST_RECOGNISED:
            self._recognised = time
        if time - self._recognised > _STRANGE_SECONDS or max(np.abs(self._shift) / self._shape) > _MOST_SHIFT:
            self._renew(view, time)
        return x, y

    def _renew(self, view: _View, time: float) -> None:
        self._reference, self._shift, self._recognised = view, (0, 0), time

    def _errors(self, view: _View, shift: tuple[int, int]) -> np.ndarray:
        """For each cell, against the reference when that is shifted."""
        assert self._reference
        return _roughness(view.grey - np.roll(self._reference.grey, shift, (0, 1)))

    def _is_background(self, seen: Sightings) -> np.ndarray:
        """For each cell, whether no object is in it."""
        is_free = np.ones(np.floor_divide(self._shape, _CELL), bool)
        cells = (seen.boxes[seen.is_strong] * np.tile(self._zoom, 2) / _CELL).astype(int).clip(0)
        for left, top, right, bottom in cells.tolist():
            is_free[top : bottom + 1, left : right + 1] = False
        return is_free

    def _best_shift(self, view: _View, has_vote: np.ndarray) -> tuple[int, int]:
        """Phase correlation proposes shifts. One is taken if cells all over the view prefer it to the present one."""
        assert self._reference
        product, half = view.spectrum * self._reference.spectrum.conj(), np.array(self._shape) // 2
        heights = fft.irfft2(product / (np.abs(product) + 1e-3), self._shape).ravel()
        peaks = np.flatnonzero(heights > _LEAST_PEAK * heights.max())
        for peak in peaks[np.argsort(-heights[peaks])[:_PEAKS]]:
            row, column = ((divmod(peak, self._shape[1]) + half) % self._shape - half).tolist()
            if (row, column) == self._shift:
                continue
            old, new = self._errors(view, self._shift), self._errors(view, (row, column))
            ayes, noes = has_vote & (new < _BETTER * old), has_vote & (old < _BETTER * new)
            if ayes.mean() >= max(_LEAST_VOTES, 3 * noes.mean()) and _is_widespread(ayes):
                return row, column
        return self._shift


def _roughness(pixels: np.ndarray) -> np.ndarray:
    """For each cell, how much its pixels differ from their mean. More or less light changes only that mean."""
    cells = (
        pixels.reshape(len(pixels) // _CELL, _CELL, -1, _CELL)
        .swapaxes(1, 2)
        .reshape(len(pixels) // _CELL, -1, _CELL**2)
    )
    return np.asarray(np.abs(cells - cells.mean(2, keepdims=True)).mean(2))


def _is_widespread(cells: np.ndarray) -> bool:
    """Whether they lie in half of the columns and in a third of the rows."""
    return bool(cells.any(0).mean() >= 1 / 2 and cells.any(1).mean() >= 1 / 3)


def _shift_of_landmarks(tracks: np.ndarray, seen: Sightings) -> Point:
    """Where the background is blank, as at night: the jump that most objects that stood still have made together."""
    size = np.sqrt(boxes.sides(tracks["box"]).prod(1))
    is_still = np.hypot(*tracks["state"]["velocity"][:, :2].T) < _STILL_SPEED * size
    is_still &= (tracks["sightings"] > 1) & (tracks["seen_well"] == tracks["seen"].max(initial=-np.inf))
    if len(still := np.flatnonzero(is_still)[:_LANDMARKS]) < 2:
        return 0, 0
    before, after = motion.measured(tracks["box"][still]), motion.measured(seen.boxes)
    rows, columns = boxes.nearest(before[:, :2], after[:, :2])
    unlikeness, change = (
        looks.difference(tracks["look"][still[rows]], seen.looks[columns]),
        after[columns] - before[rows],
    )
    is_alike = (unlikeness <= looks.ALIKE) & (np.abs(change[:, 2:]) <= before[rows, 2:] / 4).all(1)
    jumps, tolerance = change[is_alike, :2], _AGREEMENT * size[still[rows[is_alike]]]
    if not len(jumps):
        return 0, 0
    agrees = np.linalg.norm(jumps[:, None] - jumps, axis=2) <= tolerance
    best = agrees[agrees.sum(1).argmax()]
    stayed = (np.hypot(*jumps.T) <= _LEAST_JERK / _AGREEMENT * tolerance).sum()
    if best.sum() < max(2, len(still) / 2, stayed + 1):
        return 0, 0
    x, y = np.median(jumps[best], 0).tolist()
    return x, y
