"""Small, medium and large objects: COCO's three sizes, as they would be in a photo of COCO's own size."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from training.datasets.records import Kind, Sample

LONG_SIDE = 640  # a model resizes every photo, so only an object's share of it matters
AREAS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
_COVERED = 5  # boxes of one size, for the data to say something about it
_MANY = 10  # boxes of a class, for a gap in their sizes to be more than chance


def areas(sample: Sample, boxes: np.ndarray) -> np.ndarray:
    """[N], of boxes [N, 4] in that sample's photo."""
    sides = (boxes[:, 2:] - boxes[:, :2]).astype(float) * LONG_SIDE / max(sample.width, sample.height)
    return np.asarray(sides.prod(1))


def gaps(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, list[str]]:
    """For each size that these photos do not cover, the classes that lack it. The list is empty if all of them do."""
    counts = {size: Counter[int]() for size in AREAS}
    for sample in samples:
        found = areas(sample, sample.boxes)
        for size, (least, most) in AREAS.items():
            counts[size].update(
                sample.classes[(sample.kinds == Kind.OBJECT) & (least <= found) & (found < most)].tolist()
            )
    totals, uncovered = sum(counts.values(), Counter[int]()), dict[str, list[str]]()
    for size, boxes in counts.items():
        if boxes.total() < _COVERED:
            uncovered[size] = []
        elif lacking := [name for index, name in enumerate(classes) if totals[index] >= _MANY and not boxes[index]]:
            uncovered[size] = lacking
    return uncovered
