"""Geometry of many boxes, in time that grows with their number and not with its square."""

import numpy as np
from scipy.spatial import KDTree

_NEIGHBOURS = 16


def centres(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[:, :2] + boxes[:, 2:]) / 2)


def sides(boxes: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(boxes[:, 2:] - boxes[:, :2], 1))


def feet(boxes: np.ndarray) -> np.ndarray:
    """[N, 2]: the middle of each bottom edge, which is an object's place on the ground."""
    return np.column_stack([(boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3]])


def shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row: [N, 4], [N, 4] -> [N]"""
    overlap = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    return np.asarray(np.maximum(overlap, 0).prod(1))


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row: [N, 4], [N, 4] -> [N]"""
    shared = shared_area(first, second)
    return np.asarray(shared / (sides(first).prod(1) + sides(second).prod(1) - shared))


def nearest(points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs each of `points` [N, 2] with the few nearest of `others` [M, 2]: the row in each, for every pair."""
    if len(others) <= _NEIGHBOURS or not len(points):
        return np.divmod(np.arange(len(points) * len(others)), max(len(others), 1))
    return np.arange(len(points)).repeat(_NEIGHBOURS), KDTree(others).query(points, _NEIGHBOURS)[1].ravel()
