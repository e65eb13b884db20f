"""Giving a version its int8 graph, which it keeps if that finds what float32 finds. No labels are needed."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

from model.export.draft import Draft
from model.imaging.detections import Detections, pairwise_iou
from model.store.manifest import BadVersionError, Int8
from training.console import say
from training.datasets.records import Dataset, Sample
from training.inputs.examples import calibration_feeds

NEEDED = 0.8  # an agreement under this goes with a loss of about 0.01 in mAP
_CALIBRATED_ON, _FEWEST, _MOST = 4, 4, 32  # photos
_CONFIDENCE = 0.95


class Estimate(NamedTuple):
    agreement: float  # 1 for the same detections, and 0 for none in common
    margin: float  # how far other photos might move it
    photos: int


def add_int8(draft: Draft, dataset: Dataset) -> Int8:
    """Calibrate on some photos, and judge on others. Returns the manifest's record."""
    samples = sorted(dataset.splits.get("train") or next(iter(dataset.splits.values())), key=lambda each: each.digest)
    feeds = calibration_feeds(dataset.root, samples, draft.spec, _CALIBRATED_ON)
    try:
        draft.add_int8(draft.calibrate(feeds))
    except BadVersionError as error:
        kept, record = False, Int8(verdict=f"int8 is left out. {error}")
    else:
        others = samples[_CALIBRATED_ON:] + samples[:_CALIBRATED_ON]
        kept, record = judge(_both_precisions(draft, dataset, others[:_MOST]))
    if not kept:
        draft.drop_int8()
    say(record.verdict)
    return record


def judge(pairs: Iterable[tuple[Detections, Detections]]) -> tuple[bool, Int8]:
    """Whether int8 is kept, from each photo's detections in float32 and in int8. It takes no more than it needs.

    Photos are added until chance cannot explain the distance from `NEEDED`. If they run out, the estimate decides.
    """
    parts, estimate = [], Estimate(0, 1, 0)
    for pair in pairs:
        parts.append(np.add(_repeated(*pair), _repeated(*reversed(pair))))
        estimate = _estimate(np.array(parts))
        if len(parts) >= _FEWEST and abs(estimate.agreement - NEEDED) > estimate.margin:
            break
    kept = estimate.agreement >= NEEDED
    verdict = (
        f"int8 is {'kept' if kept else 'left out'}: on {estimate.photos} photos, its agreement with float32 is "
        f"{estimate.agreement:.2f}, give or take {estimate.margin:.2f}. It needs {NEEDED:.2f}."
    )
    return kept, Int8(verdict=verdict, agreement=estimate.agreement)


def _repeated(ours: Detections, theirs: Detections) -> tuple[float, float]:
    """How much of `ours` is in `theirs`, and out of how much. A detection weighs its score squared.

    It is repeated as far as one of its class overlaps it and reaches its score.
    """
    overlap = pairwise_iou(ours.boxes, theirs.boxes) * (ours.classes[:, None] == theirs.classes)
    best = (overlap * np.minimum(ours.scores[:, None], theirs.scores)).max(1, initial=0)
    return float(best @ ours.scores), float(ours.scores @ ours.scores)


def _estimate(parts: np.ndarray) -> Estimate:
    """From each photo's `_repeated` [N, 2]: the ratio of the sums, and Student's bound with the photo as the unit."""
    count, (repeated, total) = len(parts), parts.T
    if count < 2 or not total.any():
        return Estimate(float(repeated.sum() / total.sum()) if total.any() else 1, 1, count)
    ratio = repeated.sum() / total.sum()
    error = np.std(repeated - ratio * total, ddof=1) / np.sqrt(count) / total.mean()
    return Estimate(float(ratio), float(error * scipy.special.stdtrit(count - 1, _CONFIDENCE)), count)


def _both_precisions(
    draft: Draft, dataset: Dataset, samples: Sequence[Sample]
) -> Iterator[tuple[Detections, Detections]]:
    for sample in samples:
        (feed,) = calibration_feeds(dataset.root, [sample], draft.spec)
        yield draft.backends["float32"](*feed)[0], draft.backends["int8"](*feed)[0]
