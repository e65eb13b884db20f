"""At the frame's edges, objects are cut off, and then too little of them shows for a model to find them."""

import numpy as np

from rcnn_serve.video import boxes
from rcnn_serve.video.regions import EDGE_SHARE

_OUTWARD = np.array([-1, -1, 1, 1])  # at the left, top, right and bottom
_LEAST_SHARE = 0.3  # of an object's speed that must be towards an edge. With less, it moves along it


def _gaps(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[N, 4]: how far each side of a box is from counting as on its edge."""
    return np.asarray((np.array([0, 0, *size]) - corners) * _OUTWARD - EDGE_SHARE * np.array(size * 2))


def is_cut(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[N, 4]: for each side of a box, whether the object may go on beyond the frame."""
    return _gaps(corners, size) <= 0


def is_near(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[N]: whether a box is within its own length of an edge."""
    return np.asarray((_gaps(corners, size) < np.tile(boxes.sides(corners), 2)).any(1))


def shift(before: np.ndarray, after: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[N, 2]: how far objects have moved from one box to another, by the sides that are not cut off."""
    is_whole = ~(is_cut(before, size) | is_cut(after, size)).reshape(-1, 2, 2)
    return np.asarray(((after - before).reshape(-1, 2, 2) * is_whole).sum(1) / np.maximum(is_whole.sum(1), 1))


def way_out(corners: np.ndarray, travel: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[N, 2]: the point on the edge that each object is over once it has moved by `travel` [N, 2], or NaN."""
    towards = np.tile(travel, 2) * _OUTWARD
    leaves = (towards >= _gaps(corners, size)) & (towards > _LEAST_SHARE * np.hypot(*travel.T)[:, None])
    edge, points = (towards * leaves).argmax(1), boxes.feet(corners)
    points[np.arange(len(points)), edge % 2] = np.array([0, 0, *size])[edge]
    return np.where(leaves.any(1)[:, None], points, np.nan)
