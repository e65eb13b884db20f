"""Samples for photos that no dataset has read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from model import labels
from model.imaging.images import ImageError
from training.datasets import checks
from training.datasets.records import Entry, Findings, Label, Sample


def unlabelled(root: Path, name: str) -> Sample:
    if isinstance(facts := checks.inspect(root / name), str):
        raise ImageError(facts)
    return Sample(name, *facts[:3], np.zeros((0, 4), np.float32), np.zeros(0, np.int32), np.zeros(0, np.uint8))


def labelled(sample: Sample, found: Sequence[Label], classes: Sequence[str]) -> Sample:
    """With those of the labels that are usable, and of one of the `classes`."""
    entry = Entry(sample.name, sample.name, upright=True, labels=list(found))
    facts = checks.ImageFacts(sample.digest, sample.width, sample.height, 1, b"", "")
    numbers = {name: labels.find(name, classes) for name in {label.name for label in found}}
    usable = [label for label in checks.usable_labels(entry, facts, Findings()) if numbers[label.name] is not None]
    return replace(
        sample,
        boxes=np.array([label.box for label in usable], np.float32).reshape(-1, 4),
        classes=np.array([numbers[label.name] for label in usable], np.int32),
        kinds=np.array([label.kind for label in usable], np.uint8),
    )
