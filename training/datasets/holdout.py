"""Which photos become the validation split of a dataset that has none."""

import dataclasses
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from training.datasets.copies import Copies
from training.datasets.records import SPLITS, Dataset, Sample, count_boxes

VALIDATION_SHARE = 0.15

_LEAST_SHARE, _MOST_SHARE = 0.1, 0.3  # chance alone could hold out one photo of thirty, or half of twelve
_ENOUGH = 10  # photos; a validation split of this size is not topped up
_ROUNDS = 5  # of choosing again because a held-out photo has a copy in training
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-z]{20,}\.\w+", re.IGNORECASE)


def lot(digest: str) -> float:
    """From 0 to 1. It follows from the content, so it stays when the dataset grows or files are renamed."""
    return int(digest[:8], 16) / 16**8


def leaders(samples: Sequence[Sample]) -> list[str]:
    """For each sample, the digest that chooses its side. Roboflow's augmented copies of a photo all follow one."""
    photos = [copy[1] if (copy := _ROBOFLOW_COPY.fullmatch(sample.name)) else sample.name for sample in samples]
    first: dict[str, str] = {}
    # By the digits that do not make the lot.
    for photo, sample in sorted(zip(photos, samples, strict=True), key=lambda pair: pair[1].digest[8:]):
        first.setdefault(photo, sample.digest)
    return [first[photo] for photo in photos]


def with_validation(
    dataset: Dataset, barred: Collection[str] = (), classes: Collection[int] = (), boxes: int = 0
) -> Dataset:
    """With photos held out of the sources that state no `val`. None of them has a copy in training."""
    train, copies, barred = dataset.splits.get("train", []), Copies(dataset.root), set(barred)
    for _ in range(_ROUNDS):
        held = hold_out([sample for sample in train if sample.name in dataset.unvalidated], barred, classes, boxes)
        twins = copies.between(*([s for s in train if (s.name in held) == side] for side in (False, True)))
        leaked = {twin.sample.name for twin in twins if twin.is_copy}
        if not leaked:
            break
        barred |= leaked
    return moved_to_validation(dataset, held - leaked)


def moved_to_validation(dataset: Dataset, names: Collection[str]) -> Dataset:
    train = dataset.splits.get("train", [])
    if not 0 < len(names) < len(train):
        return dataset
    splits = dataset.splits | {
        "train": [sample for sample in train if sample.name not in names],
        "val": dataset.splits.get("val", []) + [sample for sample in train if sample.name in names],
    }
    splits = {name: splits[name] for name in SPLITS if name in splits}
    return dataclasses.replace(dataset, splits=splits, held_out=frozenset(names))


def hold_out(
    samples: Sequence[Sample], barred: Collection[str] = (), classes: Collection[int] = (), boxes: int = 0
) -> set[str]:
    """The names of the lowest lots, and of the next ones that validation needs. Those in `barred` stay in training.

    It needs a photo of each class, and `boxes` boxes of `classes`. No class loses its last photo to it.
    """
    photos: dict[str, list[Sample]] = defaultdict(list)
    for leader, sample in zip(leaders(samples), samples, strict=True):
        photos[leader].append(sample)
    counts = {digest: count_boxes(copies, scored_only=True) for digest, copies in photos.items()}
    in_training = Counter(index for shown in counts.values() for index in shown)
    free = sorted(digest for digest, copies in photos.items() if all(sample.name not in barred for sample in copies))
    least = min(math.ceil(len(photos) * _LEAST_SHARE), _ENOUGH)
    usual = min(sum(lot(digest) < VALIDATION_SHARE for digest in free), int(len(photos) * _MOST_SHARE))
    # The photos that are not barred are the new ones, so training must get its share of them.
    most = min(len(photos) // 2, usual + (len(free) - usual) // 2)
    held, validated = list[str](), Counter[int]()
    for digest in free:
        shown = counts[digest].keys()
        is_wanted = (
            len(held) < least
            or (len(held) < usual and lot(digest) < VALIDATION_SHARE)
            or any(index not in validated for index in shown)
            or (boxes > 0 and not shown.isdisjoint(classes))
        )
        if is_wanted and len(held) < most and all(in_training[index] > 1 for index in shown):
            held.append(digest)
            validated += counts[digest]
            in_training.subtract(shown)
            boxes -= sum(count for index, count in counts[digest].items() if index in classes)
    return {sample.name for digest in held for sample in photos[digest]}
