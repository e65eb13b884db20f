"""What the default model makes of a few of the training photos. The plan follows from it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from model import labels
from model.config import SAME_OBJECT
from model.imaging.detections import Detections, areas, pairwise_iou
from model.inference import loading, single_image
from model.inference.backend import Backend
from model.store.default_model import default_model
from model.store.manifest import Description
from training.datasets.records import Dataset, Kind, Sample
from training.inputs.examples import open_picture
from training.methods import orientation

_PHOTOS, _PHOTOS_OF_A_CLASS, _MOST_PHOTOS = 16, 4, 80
_FOUND = 1 / 3  # of a class's objects, under that class's name, for the default model to know it
_MOST = 0.5  # likewise under another name. It calls a few of any flat things books, so most objects must be such
_HARDLY_ANY = 0.03  # of all objects
_PRECISE = 0.7  # of its detections of a class, for it to draw that class as the labels do
_AKIN = 0.05  # of a class's objects, for a name that it gives them not to rule that class out


@dataclass(frozen=True)
class Survey:
    """The defaults assume nothing. Classes go by the data's names."""

    familiar: bool = True  # it knows a class by its name, or most of the objects by other names
    foreign: bool = False  # it finds hardly any of the objects at all
    known: dict[str, bool] = field(default_factory=dict)  # the classes that it finds by name, and whether precisely
    rivals: dict[str, list[str]] = field(default_factory=dict)  # for each class that it knows, those that it is not
    mirrors: bool = True  # no class becomes another in a mirror
    turns: bool = False  # nor when it is turned


def look_at(dataset: Dataset) -> Survey:
    folder, model = default_model()
    backend = loading.fastest(folder, model, device="cpu").backend
    return look_with(backend, model, dataset.root, dataset.splits["train"], dataset.classes)


def look_with(
    backend: Backend, model: Description, root: Path, labelled: Sequence[Sample], classes: Sequence[str]
) -> Survey:
    """With a default model that is loaded already."""
    samples, spec = list(_covering_the_classes(labelled)), model.config.input
    found = [single_image.detect(backend, spec, open_picture(root, sample, spec)) for sample in samples]
    sure = [each.select(each.scores >= model.threshold) for each in found]
    return conclude(samples, sure, classes, model, *orientation.keeps_classes(root, samples))


def conclude(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    classes: Sequence[str],
    model: Description,
    mirrors: bool = True,
    turns: bool = False,
) -> Survey:
    sides, names, seen = defaultdict(list), defaultdict[int, Counter[int]](Counter), 0
    for sample, detections in zip(samples, found, strict=True):
        boxes, own = sample.boxes[sample.kinds == Kind.OBJECT], sample.classes[sample.kinds == Kind.OBJECT]
        on_it = pairwise_iou(boxes, detections.boxes) > SAME_OBJECT
        for index, area, row in zip(own.tolist(), areas(boxes), on_it, strict=True):
            sides[index].append(area / (sample.width * sample.height))
            names[index].update(set(detections.classes[row].tolist()))
            seen += bool(row.any())

    known, rivals, named, total = {}, {}, 0, sum(map(len, sides.values()))
    for index, theirs in enumerate(labels.match(classes, model.classes)):
        count, name = len(sides[index]), classes[index]
        if count and theirs is not None and names[index][theirs] >= _FOUND * count:
            # What is smaller than every labelled object says nothing of how the labels are meant.
            drawn = sum(
                np.sum((each.classes == theirs) & (areas(each.boxes) >= min(sides[index]) * s.width * s.height / 2))
                for s, each in zip(samples, found, strict=True)
            )
            known[name] = bool(names[index][theirs] >= _PRECISE * drawn)
        if name in known or max(names[index].values(), default=0) > _MOST * count:
            akin = {number for number, times in names[index].items() if times >= _AKIN * count} | {theirs}
            rivals[name] = [each for number, each in enumerate(model.classes) if number not in akin]
            named += count
    familiar = bool(known) or named > _MOST * total
    return Survey(familiar, seen < _HARDLY_ANY * total, known, rivals if familiar else {}, mirrors, turns)


def _covering_the_classes(samples: Sequence[Sample]) -> Iterator[Sample]:
    shown, taken = Counter[int](), 0
    for sample in sorted(samples, key=lambda sample: sample.digest):
        classes = set(sample.classes[sample.kinds == Kind.OBJECT].tolist())
        if classes and (taken < _PHOTOS or min(shown[index] for index in classes) < _PHOTOS_OF_A_CLASS):
            shown.update(classes)
            yield sample
            if (taken := taken + 1) == _MOST_PHOTOS:
                return
