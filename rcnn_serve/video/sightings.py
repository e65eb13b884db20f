"""From a frame's detections to sightings, one for each object: a model may box one vehicle as a car and as a truck."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from model.imaging.detections import Detections
from rcnn_serve.video import boxes, looks

WEAKEST = 0.3  # of the score that starts a track: anything lower is not even used to continue one
SAME_BOX = 0.88  # the overlap (IoU) at which two boxes are the same one, whatever their classes

_TWIN, _CONFUSED_TWIN = 0.75, 0.5  # the overlap at which boxes of two classes are one object
_PEOPLE = frozenset({"person", "people", "pedestrian", "rider"})  # who fill much of the box of what they ride
_SURE = 0.55  # of the way from the starting score to 1
_MOST_COVERED = 0.6  # of a box, by another of its kind, for it to be clear of it


class Sightings(NamedTuple):
    rows: np.ndarray  # [N], the position of each one's best box among the detections
    boxes: np.ndarray  # [N, 4]
    scores: np.ndarray  # [N]
    classes: np.ndarray  # [N]
    confidence: np.ndarray  # [N]: 0 at the score that starts a track, and 1 for a sure box
    votes: np.ndarray  # [N, classes], the scores of all its boxes
    looks: np.ndarray  # [N, stripes, 3]
    covers: tuple[np.ndarray, np.ndarray]  # pairs of one kind, of which one covers much of the other

    @property
    def is_strong(self) -> np.ndarray:
        return self.confidence >= 0

    def is_clear(self, is_real: np.ndarray) -> np.ndarray:
        """Whether each is clear of the others that the mask picks."""
        first, second = self.covers
        is_clear = np.ones(len(self.rows), bool)
        is_clear[first[is_real[second]]] = is_clear[second[is_real[first]]] = False
        return is_clear


class Kinds:
    """A model's classes, and which of them it has been seen to confuse in this video."""

    def __init__(self, names: Sequence[str], starts: np.ndarray) -> None:
        """`starts` is each class's score that starts a track."""
        self.starts = starts
        self.confused = np.eye(len(names), dtype=bool)
        self._is_person = np.array([name.casefold() in _PEOPLE for name in names])

    def may_ride(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For pairs of classes, whether just one is a person."""
        return np.asarray(self._is_person[first] != self._is_person[second])

    def sightings(self, found: Detections, picture: Image.Image, size: tuple[int, int]) -> Sightings:
        """The boxes are in a frame of `size`, which `picture` shows at any resolution."""
        used = np.flatnonzero(found.scores >= WEAKEST * self.starts[found.classes])
        found = found.select(used)
        start, corners = self.starts[found.classes], found.boxes.astype(float)
        confidence = (found.scores - start.astype(found.scores.dtype)) / (_SURE * (1 - start) + 1e-6)
        first, second = boxes.nearest(*[boxes.centres(corners)] * 2)
        shared, areas = boxes.shared_area(corners[first], corners[second]), boxes.sides(corners).prod(1)
        is_covered = (first != second) & (
            shared > min(_MOST_COVERED, _CONFUSED_TWIN) * np.minimum(areas[first], areas[second])
        )
        first, second, shared = first[is_covered], second[is_covered], shared[is_covered]

        best = self._best_twins(
            found.classes, confidence, first, second, shared / (areas[first] + areas[second] - shared)
        )
        rows, sighting = np.unique(best, return_inverse=True)
        votes = np.zeros((len(rows), len(self.starts)), np.float32)
        np.maximum.at(votes, (sighting, found.classes), found.scores)

        covers = (best[first] == first) & (best[second] == second)
        covers &= self.confused[found.classes[first], found.classes[second]]
        covers &= shared > _MOST_COVERED * np.minimum(areas[first], areas[second])
        colours = looks.of(picture, corners[rows] * np.tile(np.divide(picture.size, size), 2))
        pairs = sighting[first[covers]], sighting[second[covers]]
        return Sightings(
            used[rows], corners[rows], found.scores[rows], found.classes[rows], confidence[rows], votes, colours, pairs
        )

    def _best_twins(
        self, classes: np.ndarray, confidence: np.ndarray, first: np.ndarray, second: np.ndarray, overlap: np.ndarray
    ) -> np.ndarray:
        """For each detection, the best one of the same object, which may be itself. `overlap` is that of each pair."""
        one, other = classes[first], classes[second]
        may_ride = self.may_ride(one, other)
        is_same = (overlap >= SAME_BOX) & ~may_ride
        self.confused[one[is_same], other[is_same]] = self.confused[other[is_same], one[is_same]] = True
        needed = np.where(may_ride, SAME_BOX, np.where(self.confused[one, other], _CONFUSED_TWIN, _TWIN))
        are_twins = (one != other) & (overlap >= needed)
        order = np.argsort(-confidence, kind="stable")
        rank, best = np.argsort(order), np.arange(len(classes))
        taken = np.zeros(len(classes), bool)
        # The closest pairs first, and a box that has joined one leads no other: a chain could join two neighbours.
        closest = np.flatnonzero(are_twins & (rank[second] < rank[first]))
        closest = closest[np.lexsort((-overlap[closest], rank[first[closest]]))]
        for weaker, better in zip(first[closest].tolist(), second[closest].tolist(), strict=True):
            if not taken[weaker] and not taken[better]:
                best[weaker], taken[weaker] = better, True
        return best
