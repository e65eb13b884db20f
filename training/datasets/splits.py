"""The validation split that is taken from `train`, and pictures that are in two splits."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Mapping

from training.datasets import likeness
from training.datasets.records import Dataset, Problem, Sample

VALIDATION_SHARE = 0.15

_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.[0-9a-z]{20,}\.\w+", re.IGNORECASE)


def carve_validation(dataset: Dataset) -> Dataset:
    """By each image's content, so that none changes sides when the dataset grows or files are renamed.

    Roboflow's augmented copies of one photo all follow one of them.
    """
    samples = dataset.splits.get("train", [])
    leaders: dict[str, str] = {}
    for sample in sorted(samples, key=lambda sample: sample.digest[8:]):  # the digits that do not choose the side
        leaders.setdefault(_photo(sample), sample.digest)
    return _carved(dataset, lambda sample: leaders[_photo(sample)])


def as_released(dataset: Dataset) -> Dataset:
    """With the split that version 0.1.0 made, in which each file went its own way. Its runs resume on that."""
    if dataset.carved:
        whole = sorted(dataset.splits["train"] + dataset.splits["val"], key=lambda sample: sample.name)
        splits = {name: split for name, split in dataset.splits.items() if name != "val"} | {"train": whole}
        dataset = dataclasses.replace(dataset, splits=splits, carved=False)
    return _carved(dataset, lambda sample: sample.digest)


def _photo(sample: Sample) -> str:
    copy = _ROBOFLOW_COPY.fullmatch(sample.name)
    return copy[1] if copy else sample.name


def _carved(dataset: Dataset, digest: Callable[[Sample], str]) -> Dataset:
    if "val" in dataset.splits:
        return dataset
    parts: dict[str, list[Sample]] = {"train": [], "val": []}
    for sample in dataset.splits.get("train", []):
        parts["val" if int(digest(sample)[:8], 16) < VALIDATION_SHARE * 16**8 else "train"].append(sample)
    if not (parts["train"] and parts["val"]):
        return dataset
    others = {name: split for name, split in dataset.splits.items() if name != "train"}
    return dataclasses.replace(dataset, splits=parts | others, carved=True)


def duplicates(dataset: Dataset, signatures: Mapping[str, bytes]) -> list[Problem]:
    """`signatures` are by digest."""
    problems: dict[str, Problem] = {}
    for (earlier, first), (split, second) in itertools.combinations(dataset.splits.items(), 2):
        identical = {sample.digest: sample for sample in reversed(first)}
        alike = likeness.twins(*([signatures[sample.digest] for sample in samples] for samples in (first, second)))
        for position, sample in enumerate(second):
            twin = identical.get(sample.digest) or (first[alike[position]] if position in alike else None)
            if twin and sample.name not in problems:
                what = "the same picture" if twin.digest == sample.digest else "what looks like the same picture"
                message = (
                    f"{what} is in two splits: here in {split}, and in {earlier} as {twin.name}. "
                    "That flatters the score; remove one."
                )
                problems[sample.name] = Problem("duplicate", sample.name, None, message, sample.name)
    return list(problems.values())
