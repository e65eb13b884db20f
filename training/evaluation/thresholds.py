"""The score thresholds to recommend: one for the model, and one for each class whose data supports it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from model.config import SECOND_GUESS

ENOUGH_BOXES = 30  # to choose weights, a threshold, a model or advice by. On fewer, chance decides
DEFAULT_THRESHOLD = 0.35  # where there are fewer
PLAIN_THRESHOLD = 0.7  # the same for a head that does not rate its boxes, and so scores poor ones high
_LEAST_BOXES, _LEAST_GAIN = 10, 0.02  # for a class to have its own threshold; the gain is in F1


class Ranking(NamedTuple):
    """Detections by falling score, and whether each is right at IoU 0.5."""

    scores: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, matchings: Sequence[dict[str, Any]]) -> "Ranking":
        """From pycocotools' record of each image."""
        counted = [(m, ~m["dtIgnore"][0].astype(bool)) for m in matchings]
        return cls.joined([cls(np.array(m["dtScores"])[kept], m["dtMatches"][0][kept] > 0) for m, kept in counted])

    @classmethod
    def joined(cls, parts: Sequence["Ranking"]) -> "Ranking":
        scores, right = (
            np.concatenate(column) for column in zip(cls(np.zeros(0), np.zeros(0, bool)), *parts, strict=True)
        )
        order = np.lexsort((~right, -scores))
        return cls(scores[order], right[order])

    def counts(self, threshold: float) -> tuple[int, int]:
        """How many detections pass, and how many of those are right."""
        passed = self.scores >= np.float32(threshold)  # in the scores' own precision, as the service compares
        return int(passed.sum()), int(self.right[passed].sum())

    def best_threshold(self, objects: int) -> tuple[float, float]:
        """The one with the best F1, and that F1."""
        right = self.right[self.scores > SECOND_GUESS]
        if not right.any():
            return DEFAULT_THRESHOLD, 0.0
        f1 = 2 * np.cumsum(right) / (np.arange(1, len(right) + 1) + objects)
        f1[:-1][np.diff(self.scores[: len(f1)]) == 0] = 0  # no threshold parts equal scores
        best = int(f1.argmax())
        # Midway to the next detection: on a small split any threshold in that gap gives the same F1.
        below = self.scores[best + 1] if best + 1 < len(f1) else SECOND_GUESS
        return round(float(self.scores[best] + below) / 2, 4), float(f1[best])


def class_threshold(ranking: Ranking, objects: int, common: float) -> float:
    if objects < _LEAST_BOXES:
        return common
    own, f1 = ranking.best_threshold(objects)
    detected, right = ranking.counts(common)
    return own if f1 >= 2 * right / (detected + objects) + _LEAST_GAIN else common
