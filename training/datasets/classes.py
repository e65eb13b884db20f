"""From the names that the boxes carry to the dataset's classes."""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from model import labels
from training.datasets import class_lists
from training.datasets.folder import Folder
from training.datasets.records import Dataset, DatasetError, Findings, Kind, Problem

_NO_CLASS = re.compile(r"_*(don'?tcare|ignored?(regions?)?)_*")  # KITTI's, LabelMe's and VisDrone's ignored regions


def settle(read: Dataset, half_read: Collection[str], folder: Folder, findings: Findings) -> Dataset:
    """`read` has a class for each spelling, and the images of which some boxes could not be read."""
    whole = {split: [s for s in samples if s.name not in half_read] for split, samples in read.splits.items()}
    dataset = replace(read, splits=whole)
    counts = {name: count for name, count in _counts(dataset).items() if not _NO_CLASS.fullmatch(labels.key(name))}
    names = _for_numbers(counts, folder, findings) or _one_spelling(counts, folder, findings)
    dataset = _renamed(dataset, names, findings.classes)
    for name in dict.fromkeys(findings.classes):
        if name and name not in dataset.classes and not _NO_CLASS.fullmatch(labels.key(name)):
            findings.add("empty-class", ".", None, f"the class {name} has no boxes, and is dropped.")
            dataset.empty_classes = [*dataset.empty_classes, name]
    return dataset


def _for_numbers(used: Collection[str], folder: Folder, findings: Findings) -> dict[str, str]:
    """Where every class is a number, the names in a list that these numbers fit in only one way."""
    numbers = {name: int(match[1]) for name in used if (match := re.fullmatch(r"(?:class_)?(\d{1,9})", name))}
    if findings.classes or not numbers or len(numbers) < len(used):
        return {}
    listed = _listed(folder)
    shifts = [shift for shift in (0, -1, 1) if all(number + shift in listed for number in numbers.values())]
    if shifts and (len(shifts) == 1 or min(listed) in numbers.values()) and numbers.keys().isdisjoint(listed.values()):
        findings.classes += listed.values()
        return {name: listed[number + shifts[0]] for name, number in numbers.items()}
    if not all(name.isdecimal() for name in numbers):
        message = "no data.yaml, classes.txt or the like names the classes, so they are numbered."
        findings.add("no-class-names", ".", None, message)
    return {}


def _one_spelling(counts: dict[str, int], folder: Folder, findings: Findings) -> dict[str, str]:
    """For each name, the spelling that is listed, or else the commonest. Those that are both listed stay apart."""
    names = {name: name for name in counts}
    listed = _alike(findings.classes)
    for key, spellings in _alike(counts).items():
        options = listed.get(key) or (_alike(_listed(folder).values()).get(key) if len(spellings) > 1 else None)
        commonest = max(spellings, key=lambda name: (counts[name], name.isascii(), name.islower(), -len(name), name))
        used, *others = options or [commonest]
        for name in (name for name in spellings if name != used and not others):
            names[name] = used
            message = f"{name!r} is read as {used!r}. If they are two classes, list both in classes.txt."
            findings.add("similar-classes", ".", None, message)
    return names


def _listed(folder: Folder) -> dict[int, str]:
    """Labels that carry their own names need no list, so a faulty one stops nothing."""
    with contextlib.suppress(DatasetError):
        return class_lists.find(folder).names
    return {}


def _counts(dataset: Dataset) -> Counter[str]:
    return Counter(dataset.classes[index] for sample in dataset.samples for index in sample.classes.tolist())


def _alike(names: Iterable[str]) -> dict[str, list[str]]:
    spellings = defaultdict(list)
    for name in dict.fromkeys(names):
        spellings[labels.key(name)].append(name)
    return spellings


def _renamed(dataset: Dataset, names: dict[str, str], listed: list[str]) -> Dataset:
    """The listed classes come first. A box that `names` gives no class is an ignored region."""
    counts = Counter(names[name] for name in _counts(dataset).elements() if name in names)
    order = [name for name in dict.fromkeys(listed) if name in counts]
    order += sorted(counts.keys() - set(listed), key=lambda name: (name.casefold(), name))
    positions = {name: position for position, name in enumerate(order)}
    # Training ignores such a region for every class, but the scores need one.
    commonest = positions.get(max(order, key=counts.__getitem__, default=""), 0)
    numbers = np.array([positions.get(names.get(name, ""), commonest) for name in dataset.classes], np.int32)
    least = np.array([Kind.OBJECT if name in names else Kind.CROWD for name in dataset.classes], np.uint8)
    splits = {
        split: [replace(s, classes=numbers[s.classes], kinds=np.maximum(s.kinds, least[s.classes])) for s in samples]
        for split, samples in dataset.splits.items()
        if samples
    }
    has_regions = order and any(name not in names for name in _counts(dataset))
    return replace(
        dataset, classes=order, splits=splits, region_classes=frozenset([order[commonest]] if has_regions else [])
    )


def look_alikes(dataset: Dataset) -> Iterator[Problem]:
    for first, *others in _alike(dataset.classes).values():
        for name in others:
            message = f"{first!r} and {name!r} train as two classes, as both are listed. If they are one, rename one."
            yield Problem("similar-classes", ".", None, message)
