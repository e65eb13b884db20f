"""Detections as NumPy arrays, and the overlap of their boxes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from model.imaging import outlines
from model.imaging.outlines import Outline


class LabelledBox(NamedTuple):
    label: str
    score: float
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class Detections(NamedTuple):
    """The detections in one image, by falling score."""

    boxes: np.ndarray  # [D, 4]
    scores: np.ndarray  # [D]
    classes: np.ndarray  # [D]
    masks: np.ndarray | None = None  # [D] objects, if any were asked for: uint8 [M, M] over the box, or else None

    def select(self, which: np.ndarray | slice) -> "Detections":
        masks = None if self.masks is None else self.masks[which]
        return Detections(self.boxes[which], self.scores[which], self.classes[which], masks)

    def outlines(self, least: float = 0.5) -> list[Outline | None]:
        """For each, around where its mask has that chance. It is None for one without a mask."""
        grids = np.empty(0) if self.masks is None else self.masks
        rows = [row for row, grid in enumerate(grids) if grid is not None]
        found = dict(zip(rows, outlines.from_grids([grids[row] for row in rows], self.boxes[rows], least), strict=True))
        return [*map(found.get, range(len(self.boxes)))]

    def labelled(self, names: Sequence[str]) -> list[LabelledBox]:
        """Rounded as every reply and file has them."""
        rows = zip(self.classes.tolist(), self.scores.tolist(), self.boxes.astype(float).round(2).tolist(), strict=True)
        return [LabelledBox(names[index], round(score, 5), *box) for index, score, box in rows]


def unbatch(outputs: Mapping[str, np.ndarray]) -> list[Detections]:
    """Split the serving signature's outputs by image."""
    rows = zip(outputs["boxes"], outputs["scores"], outputs["classes"], outputs["count"], strict=True)
    return [Detections(boxes[:count], scores[:count], classes[:count]) for boxes, scores, classes, count in rows]


def areas(boxes: np.ndarray) -> np.ndarray:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(1))


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N, 4], [M, 4] -> [N, M]"""
    a, b = first[:, None], second[None]
    return np.asarray((np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1))


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N, 4], [M, 4] -> [N, M]"""
    shared = shared_areas(first, second)
    return np.asarray(shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12))
