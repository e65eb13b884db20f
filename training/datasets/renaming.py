"""What `--rename` and `--drop` do to a dataset, and the remark on the classes that may need them."""

import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from model import labels
from training.datasets.records import Dataset, DatasetError, Kind, Problem, Sample, count_boxes, outlines_of

_RARE = 10  # training boxes
_NAMED_FILES = 3
_SHOWN_CLASSES = 30


def apply(dataset: Dataset, rename: Mapping[str, str], drop: Sequence[str]) -> Dataset:
    """All names change at once, so two can be swapped. A dropped class's objects become background."""
    if not (rename or drop):
        return dataset
    changes = _changes(dataset, [*rename.items(), *((name, None) for name in drop)])
    names = [changes.get(name, name) for name in dataset.classes]
    classes = list(dict.fromkeys(filter(None, names)))
    if not classes:
        raise DatasetError(f"--drop leaves {dataset.title} no class. Keep at least one.")
    numbers = np.array([classes.index(name) if name else 0 for name in names], np.int32)
    stays = np.array([name is not None for name in names])
    has_regions = np.array([name in dataset.region_classes for name in dataset.classes])

    def changed(sample: Sample) -> Sample:
        kept = stays[sample.classes] | (has_regions[sample.classes] & (sample.kinds == Kind.CROWD))
        return replace(
            sample,
            boxes=sample.boxes[kept],
            classes=numbers[sample.classes[kept]],
            kinds=sample.kinds[kept],
            outlines=outlines_of(itertools.compress(sample.outlines, kept)),
        )

    return replace(
        dataset,
        classes=classes,
        splits={split: list(map(changed, samples)) for split, samples in dataset.splits.items()},
        empty_classes=[new for name in dataset.empty_classes if (new := changes.get(name, name))],
        renamed={old: new for old, new in changes.items() if labels.find(old, classes) is None},
    )


def _changes(dataset: Dataset, asked: Sequence[tuple[str, str | None]]) -> dict[str, str | None]:
    """In the dataset's own spellings."""
    known = list(dict.fromkeys([*dataset.classes, *dataset.empty_classes]))
    changes: dict[str, str | None] = {}
    for old, new in asked:
        if (index := labels.find(old, known)) is None:
            listed = ", ".join(known[:_SHOWN_CLASSES]) + (", ..." if len(known) > _SHOWN_CLASSES else "")
            raise DatasetError(
                f"--{'rename' if new else 'drop'}: {dataset.title} has no class {old}. It has: {listed}."
            )
        if changes.setdefault(known[index], new) != new:
            raise DatasetError(f"--rename and --drop say two things about the class {old}. Name it once.")
    spellings = [name for name in dataset.classes if name not in changes]
    for old, new in changes.items():
        if new and (index := labels.find(new, spellings)) is not None:
            changes[old] = spellings[index]
        elif new:
            spellings.append(new)
    return changes


def rare_classes(dataset: Dataset) -> Iterator[Problem]:
    """A class that only a few photos show may be a typing mistake, so their files are named."""
    counts = count_boxes(dataset.splits.get("train", []), scored_only=True)
    rare = {index: name for index, name in enumerate(dataset.classes) if counts and counts[index] < _RARE}
    files = defaultdict(list)
    for sample in dataset.samples if rare else ():
        for index in rare.keys() & sample.classes.tolist():
            files[index].append(sample.label_file or sample.name)
    for index, name in rare.items():
        message = f"the class {name} is rare: {counts[index]} training {'box' if counts[index] == 1 else 'boxes'}."
        if len(files[index]) > _NAMED_FILES or len(dataset.classes) == 1:
            yield Problem("rare-class", ".", None, f"{message} Label {_RARE} or more.")
            continue
        word = shlex.quote(name)
        remedy = f"If it is a mistake, correct it there, or pass --rename {word}=CLASS or --drop {word}."
        message += f" It is only in {', '.join(files[index])}. {remedy} If not, label {_RARE} or more."
        yield Problem("rare-class", ".", None, message)
