"""How two versions' detections agree: the boxes kept, gained and lost, for each class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model import labels
from model.imaging.detections import Detections, pairwise_iou

SAME_BOX_IOU = 0.5


class Counts(NamedTuple):
    kept: int  # both versions find it
    gained: int  # only the new one does
    lost: int  # only the old one does


class Changes(NamedTuple):
    """In one image."""

    lost: np.ndarray  # bool, for each of the old version's detections
    gained: np.ndarray  # bool, for each of the new version's


class Agreement:
    """A tally over images. Classes are matched by name, so the versions may number them differently."""

    def __init__(self, old_classes: Sequence[str], new_classes: Sequence[str]) -> None:
        self.images = 0
        self._names = list(old_classes)
        numbers = []
        for name, number in zip(new_classes, labels.match(new_classes, old_classes), strict=True):
            if number is None:
                self._names.append(name)
            numbers.append(len(self._names) - 1 if number is None else number)
        self._renumber = np.array(numbers)
        self._counts = np.zeros((len(Counts._fields), len(self._names)), int)

    def add(self, old: Detections, new: Detections) -> Changes:
        """Both as they would be served: above their own thresholds. The pairs that overlap most are matched first."""
        new_classes = self._renumber[new.classes]
        overlap = pairwise_iou(old.boxes, new.boxes) * (old.classes[:, None] == new_classes)
        lost, gained = np.ones(len(old.classes), bool), np.ones(len(new_classes), bool)
        pairs = np.argwhere(overlap >= SAME_BOX_IOU)
        for before, after in pairs[np.argsort(-overlap[tuple(pairs.T)], kind="stable")]:
            if lost[before] and gained[after]:
                lost[before] = gained[after] = False
        for row, classes in zip(
            self._counts, (old.classes[~lost], new_classes[gained], old.classes[lost]), strict=True
        ):
            np.add.at(row, classes, 1)
        self.images += 1
        return Changes(lost, gained)

    def by_class(self) -> dict[str, Counts]:
        """The classes that either version has found."""
        return {name: Counts(*row) for name, row in zip(self._names, self._counts.T.tolist(), strict=True) if any(row)}

    def total(self) -> Counts:
        return Counts(*self._counts.sum(1).tolist())
