"""How much work it is to turn suggested boxes into the right ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.imaging.detections import Detections, pairwise_iou

TIGHT = 0.6  # the IoU from which a suggestion needs no adjusting
_SAME_OBJECT = 0.3  # below this IoU, a suggestion is deleted and the box is drawn anew
_THRESHOLDS = np.arange(0.1, 0.8, 0.025)
_USUAL_THRESHOLD = 0.55
_NEAR_THE_BEST = 0.9  # of a photo's highest score
_PULL = 12.0  # edits that a threshold must save for each unit that it lies from the usual one


class Boxes(NamedTuple):
    boxes: np.ndarray  # [N, 4]
    classes: np.ndarray  # [N], numbers or names


class Edits(NamedTuple):
    kept: int  # suggestions that were right as they stood
    drawn: int
    adjusted: int
    relabelled: int
    deleted: int

    @property
    def actions(self) -> int:
        return self.drawn + self.adjusted + self.relabelled + self.deleted


def edits(suggested: Boxes, right: Boxes) -> Edits:
    """Each right box takes one suggestion at most: first those that need the least work, then the closest."""
    overlaps = pairwise_iou(suggested.boxes, right.boxes)
    rows, columns = np.nonzero(overlaps >= _SAME_OBJECT)
    loose, other = overlaps[rows, columns] < TIGHT, suggested.classes[rows] != right.classes[columns]
    pairs, taken, served = [], set(), set()
    for pair in np.lexsort((-overlaps[rows, columns], loose.astype(int) + other)).tolist():
        if rows[pair] not in taken and columns[pair] not in served:
            pairs.append(pair)
            taken.add(rows[pair])
            served.add(columns[pair])
    return Edits(
        kept=int((~loose[pairs] & ~other[pairs]).sum()),
        drawn=len(right.boxes) - len(pairs),
        adjusted=int(loose[pairs].sum()),
        relabelled=int(other[pairs].sum()),
        deleted=len(suggested.boxes) - len(pairs),
    )


def best_threshold(trials: Sequence[tuple[Detections, Boxes]]) -> float:
    """The score from which suggestions would have left the least work, in photos that the model had not yet learnt."""

    def work(threshold: float) -> float:
        shown = ((found.select(found.scores >= threshold), right) for found, right in trials)
        actions = sum(edits(Boxes(found.boxes, found.classes), right).actions for found, right in shown)
        return actions + _PULL * abs(threshold - _USUAL_THRESHOLD)

    return float(min(_THRESHOLDS.tolist(), key=work))


def untried_threshold(found: Detections) -> float:
    """Before any trial. A model that has seen one photo may be sure of nothing, and its best guesses still help."""
    return float(np.clip(_NEAR_THE_BEST * found.scores.max(initial=0), _THRESHOLDS[0], _USUAL_THRESHOLD))


def one_for_each_object(found: Detections, overlap: float = 0.5) -> Detections:
    """Without the boxes that lie on a better one, of whatever class."""
    covers, kept = pairwise_iou(found.boxes, found.boxes) > overlap, np.ones(len(found.boxes), bool)
    for index in range(len(kept)):
        kept[index] = not (covers[index, :index] & kept[:index]).any()
    return found.select(kept)


def by_worth(found: Detections) -> Detections:
    """One box for each object, scored by the work that it is likely to save.

    A box of the wrong class costs no more than drawing one. So the odds of any object count as much as its class's.
    """
    best = one_for_each_object(found)
    on_it = (pairwise_iou(best.boxes, found.boxes) > TIGHT) * found.scores
    of_any = sum(on_it[:, found.classes == index].max(1) for index in np.unique(found.classes))
    worth = (best.scores + np.minimum(of_any, 1)) / 2
    return best._replace(scores=worth).select(np.argsort(-worth))
