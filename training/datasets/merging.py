"""Several datasets as one, with their classes matched by name."""

import dataclasses
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model import labels
from training.datasets.records import SPLITS, Dataset, Problem


def merge(datasets: Sequence[Dataset]) -> Dataset:
    """Images are named from the folder that holds them all. A photo's later labels replace its earlier."""
    if len(datasets) == 1:
        return datasets[0]
    root = Path(os.path.commonpath([os.path.abspath(dataset.root) for dataset in datasets]))
    merged = Dataset(root, "+".join(dict.fromkeys(dataset.format for dataset in datasets)), [], {}, [])
    for dataset in datasets:
        _add(merged, dataset)
    merged.splits = {name: merged.splits[name] for name in SPLITS if merged.splits.get(name)}
    return merged


def _add(merged: Dataset, dataset: Dataset) -> None:
    def renamed(image: str) -> str:
        return posixpath.normpath(posixpath.join(home, image))

    home, (source,) = Path(os.path.relpath(dataset.root, merged.root)).as_posix(), dataset.sources
    shown = source if source.is_dir() or source.suffix.lower() == ".zip" else Path(os.path.relpath(dataset.root))
    merged.sources.append(source)
    merged.unvalidated |= frozenset(map(renamed, dataset.unvalidated))
    merged.unsplit |= frozenset(map(renamed, dataset.unsplit))
    merged.empty_classes += dataset.empty_classes
    merged.problems += [
        dataclasses.replace(p, file=str(shown / p.file), image=p.image and renamed(p.image)) for p in dataset.problems
    ]
    numbers = _class_numbers(merged, dataset)
    merged.region_classes |= {merged.classes[numbers[dataset.classes.index(name)]] for name in dataset.region_classes}
    for split, samples in dataset.splits.items():
        added = [
            dataclasses.replace(
                s, name=renamed(s.name), label_file=s.label_file and renamed(s.label_file), classes=numbers[s.classes]
            )
            for s in samples
        ]
        later, earlier = {sample.digest: sample.name for sample in added}, merged.splits.get(split, [])
        for sample in (sample for sample in earlier if sample.digest in later):
            message = f"is in a later --data too, as {later[sample.digest]}. Only those labels are used."
            merged.problems.append(Problem("duplicate", sample.name, None, message, later[sample.digest]))
        merged.splits[split] = [*(sample for sample in earlier if sample.digest not in later), *added]


def _class_numbers(merged: Dataset, dataset: Dataset) -> np.ndarray:
    """In `merged`, which gains the classes that it lacks."""
    numbers = []
    for name, index in zip(dataset.classes, labels.match(dataset.classes, merged.classes), strict=True):
        if index is None:
            merged.classes.append(name)
        elif merged.classes[index] != name:
            message = f"its class {name!r} is taken for {merged.classes[index]!r}."
            merged.problems.append(Problem("similar-classes", str(dataset.sources[0]), None, message))
        numbers.append(len(merged.classes) - 1 if index is None else index)
    return np.array(numbers, np.int32)
