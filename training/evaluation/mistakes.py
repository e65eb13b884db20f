"""What a model gets wrong at one threshold: the confusion matrix and each image's errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model.imaging.detections import Detections, pairwise_iou
from training.datasets.records import Kind, Sample


@dataclass(frozen=True)
class Verdict:
    sample: Sample
    found: Detections  # above the threshold, without those on ignored regions
    partner: np.ndarray  # [D]: the labelled box that each detection overlaps, or -1

    @property
    def correct(self) -> np.ndarray:
        """[D]"""
        return np.asarray(np.append(self.sample.classes, -1)[self.partner] == self.found.classes)

    @property
    def missed(self) -> np.ndarray:
        """The indices of objects that no correct detection found."""
        return np.setdiff1d(np.flatnonzero(self.sample.kinds == Kind.OBJECT), self.partner[self.correct])

    @property
    def errors(self) -> int:
        return len(self.missed) + int((~self.correct).sum())


def judge(sample: Sample, found: Detections, threshold: float | np.ndarray) -> Verdict:
    """Detections claim objects at IoU 0.5, best score first: within their class, then across classes.

    `threshold` is one for all, or one for each detection.
    """
    found = found.select(found.scores >= threshold)
    overlap = pairwise_iou(found.boxes, sample.boxes)
    same_class = found.classes[:, None] == sample.classes
    partner, free = np.full(len(found.scores), -1), sample.kinds == Kind.OBJECT
    for allowed in (same_class, ~same_class):
        for index in np.flatnonzero(partner < 0):
            candidates = np.where(allowed[index] & free, overlap[index], 0)
            if candidates.max(initial=0) >= 0.5:
                partner[index] = candidates.argmax()
                free[partner[index]] = False
    centres = (found.boxes[:, None, :2] + found.boxes[:, None, 2:]) / 2
    within = ((centres >= sample.boxes[:, :2]) & (centres <= sample.boxes[:, 2:])).all(-1)
    excused = same_class & (
        ((sample.kinds == Kind.DIFFICULT) & (overlap >= 0.5)) | ((sample.kinds == Kind.CROWD) & within)
    )
    counted = (partner >= 0) | ~excused.any(1)
    return Verdict(sample, found.select(counted), partner[counted])


def confusion(verdicts: Sequence[Verdict], classes: int) -> np.ndarray:
    """Counts [labelled class, detected class]. The last row and column are the background."""
    matrix = np.zeros((classes + 1, classes + 1), int)
    for verdict in verdicts:
        labelled = np.append(verdict.sample.classes, classes)
        np.add.at(matrix, (labelled[verdict.partner], verdict.found.classes), 1)
        unclaimed = np.setdiff1d(np.flatnonzero(verdict.sample.kinds == Kind.OBJECT), verdict.partner)
        np.add.at(matrix[:, classes], labelled[unclaimed], 1)
    return matrix
