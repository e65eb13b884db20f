"""Which labels count for an image that has several."""

import functools
import itertools
import posixpath
import shlex
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from model import labels
from training.datasets.matching import fit
from training.datasets.records import DatasetError, Findings, Sample


class Reading(NamedTuple):
    sample: Sample
    split: str | None
    source: str  # the label file
    line: int | None
    is_whole: bool  # all its boxes were read


def agree(a: Sample, a_classes: list[str], b: Sample, b_classes: list[str]) -> bool:
    ours, theirs = (np.array([labels.key(c[i]) for i in s.classes], str) for s, c in ((a, a_classes), (b, b_classes)))
    same = (ours[:, None] == theirs) & (np.abs(a.boxes[:, None] - b.boxes).max(-1) <= 2)
    return bool(len(ours) == len(theirs) and same.any(0).all() and same.any(1).all())


def _differ(a: Reading, b: Reading, classes: list[str]) -> bool:
    return a.is_whole and b.is_whole and not agree(a.sample, classes, b.sample, classes)


def one_for_each_image(read: list[Reading], classes: list[str], findings: Findings) -> list[Reading]:
    """In the order of the images' names."""
    if len({each.sample.name for each in read}) < len(read):
        read = _without_second_sets(read, classes, findings)
    kept, disputed = dict[str, Reading](), set()
    for later in read:
        image = later.sample.name
        if (earlier := kept.setdefault(image, later)) is not later:
            # A file of all labels beside one for each split is common: the split's own file counts.
            kept[image] = used = max(earlier, later, key=lambda each: (each.split is not None, each.is_whole))
            where = " in two splits" if later.split and earlier.split and later.split != earlier.split else ""
            message = f"{image} is{where} also in {earlier.source}. {used.source} is used."
            are_peers = earlier.split == later.split and earlier.source != later.source
            if are_peers and _differ(earlier, later, classes):
                disputed.add(image)  # each may hold half of its boxes
                message = f"{image} has other boxes in {earlier.source}. The image is skipped."
            findings.add("duplicate", later.source, later.line, message, image)
    return [kept[image]._replace(is_whole=False) if image in disputed else kept[image] for image in sorted(kept)]


def _without_second_sets(read: list[Reading], classes: list[str], findings: Findings) -> list[Reading]:
    """A set is a file for many images, or a folder of files for one each. Sets that disagree are never mixed."""
    set_of = {
        file: file if count > 1 else posixpath.join(posixpath.dirname(file), "*" + posixpath.splitext(file)[1])
        for file, count in Counter(each.source for each in read).items()
    }
    sizes = Counter(set_of[each.source] for each in read)
    by_image, shared, unread = defaultdict(list), defaultdict(list), set[str]()
    for each in read:
        by_image[each.sample.name, each.split].append(each)
    for a, b in (pair for group in by_image.values() for pair in itertools.combinations(group, 2)):
        shared[set_of[a.source], set_of[b.source]].append((a, b))
    for (first, second), pairs in shared.items():
        if first == second or unread & {first, second} or 2 * len(pairs) <= min(sizes[first], sizes[second]):
            continue
        if image := next((a.sample.name for a, b in pairs if _differ(a, b, classes)), None):
            other, used = sorted((first, second), key=functools.partial(fit, image))
            if fit(image, used) == fit(image, other):
                raise DatasetError(
                    f"{first} and {second} label the same images, and their boxes for {image} differ. "
                    f"Leave one out with --exclude {shlex.quote(first)} or --exclude {shlex.quote(second)}."
                )
            message = f"these labels differ from {used}, and are not read. --exclude {shlex.quote(used)} reads them."
            findings.add("other-labels", other, None, message)
            unread.add(other)
    return [each for each in read if set_of[each.source] not in unread]
