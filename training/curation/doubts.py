"""Where labels and a model that has not seen them disagree, and how much."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from model import labels, runtime
from model.files import write_atomically
from model.imaging.detections import Detections, pairwise_iou
from training.curation.edits import TIGHT, one_for_each_object
from training.curation.reliability import Reliability
from training.datasets.records import Box, Kind, Label, Sample

_ON_IT, _NEAR_IT = 0.5, 0.3  # IoUs of a detection with a label
_UNCHANGED = 0.95  # the IoU of a label with the box that was doubted
_FAINT = 0.1  # a score at which the model has seen something
_LEAST_SCORE = 0.15
_NOISE = 0.05  # scores under this say little against a class
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Doubt(NamedTuple):
    image: str  # from the dataset's folder
    kind: Literal["wrong-class", "missing", "spurious", "loose"]
    box: Box  # the label's, or the missing one
    label: str | None
    suggested: str | None  # the class
    score: float  # from 0 to 1
    suggested_box: Box | None = None  # for a loose one

    @property
    def id(self) -> str:
        """The same in the next audit, if the label is, or for a missing box roughly its place."""
        place = [round(value / 16) for value in self.box] if self.label is None else self.box
        return hashlib.sha256(json.dumps([self.image, self.kind, place, self.label]).encode()).hexdigest()[:16]

    def to_dict(self) -> dict[str, Any]:
        boxes = {"box": self.box, "suggested_box": self.suggested_box}
        fields = {name: value for name, value in self._asdict().items() if name != "suggested_box"}
        return fields | {name: dict(zip(_CORNERS, box, strict=True)) for name, box in boxes.items() if box}

    def holds(self, found: Sequence[Label]) -> bool:
        """Whether a photo with these labels still has it."""
        overlaps = pairwise_iou(np.array([self.box]), np.array([label.box for label in found]).reshape(-1, 4))[0]
        if self.label is None:
            return not (overlaps >= _ON_IT).any()
        names = {label.name for label, overlap in zip(found, overlaps, strict=True) if overlap > _UNCHANGED}
        return labels.find(self.label, list(names)) is not None


def find(samples: Sequence[Sample], detections: Sequence[Detections], classes: Sequence[str]) -> list[Doubt]:
    """Worst first. `detections` are each sample's, at any score.

    Each kind of doubt counts for as much as the model is borne out in it. Where the labels leave many objects out,
    one more is no news, and where the model mixes up classes, its word on a class is worth little.
    """
    pairs = list(zip(samples, detections, strict=True))
    seen = np.concatenate([_evidence(*pair, _NEAR_IT).max(1, initial=0) >= _FAINT for pair in pairs])
    numbers = np.concatenate([sample.classes for sample in samples])
    recalls = np.bincount(numbers, seen, len(classes)) / (np.bincount(numbers, minlength=len(classes)) + 1)
    on_classes, on_objects = (
        Reliability.fit(*map(np.concatenate, zip(*(claims(*pair) for pair in pairs), strict=True)))
        for claims in (_claims_of_classes, _claims_of_objects)
    )
    found = [
        doubt._replace(score=round(float(doubt.score), 3))
        for pair in pairs
        for doubt in (*_on_labels(*pair, classes, recalls, on_classes), *_missing(*pair, classes, on_objects))
    ]
    return sorted((doubt for doubt in found if doubt.score >= _LEAST_SCORE), key=lambda doubt: -doubt.score)


def _claims_of_classes(sample: Sample, found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """For each label with a detection on it: the log odds of the model's class, and whether it is the label's."""
    if not len(found.scores):
        return np.zeros(0), np.zeros(0, bool)
    on = _evidence(sample, found, _ON_IT)
    best, named = on.max(1), found.classes[on.argmax(1)]
    second, seen = (on * (found.classes != named[:, None])).max(1), best >= _FAINT
    return np.log(best[seen] / (second[seen] + _NOISE)), (named == sample.classes)[seen]


def _claims_of_objects(sample: Sample, found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """For each object that the model sees: its log odds, and whether it has a label."""
    found = _objects(found)
    return _logit(found.scores), (pairwise_iou(found.boxes, sample.boxes) >= _NEAR_IT).any(1)


def _objects(found: Detections) -> Detections:
    return one_for_each_object(found.select(found.scores >= _LEAST_SCORE))


def _logit(scores: np.ndarray) -> np.ndarray:
    return np.asarray(special.logit(scores.clip(max=0.99)), float)


def _evidence(sample: Sample, found: Detections, least: float) -> np.ndarray:
    """[G, D]: each detection's score, where it lies on that label and on no other much better."""
    overlaps = pairwise_iou(sample.boxes, found.boxes)
    return np.asarray(found.scores * ((overlaps >= least) & (overlaps >= overlaps.max(0, initial=0) - 0.1)))


def _on_labels(
    sample: Sample, found: Detections, classes: Sequence[str], recalls: np.ndarray, reliability: Reliability
) -> Iterator[Doubt]:
    on, near = _evidence(sample, found, _ON_IT), _evidence(sample, found, _NEAR_IT)
    overlaps = pairwise_iou(sample.boxes, found.boxes)
    for index in np.flatnonzero(sample.kinds == Kind.OBJECT).tolist():
        number, box = sample.classes[index], _rounded(sample.boxes[index])
        name, is_own, options = classes[number], found.classes == number, list[Doubt]()
        others, ours = on[index] * ~is_own, (on[index] * is_own).max(initial=0)
        if others.max(initial=0) - ours >= _LEAST_SCORE:
            other, score = classes[found.classes[others.argmax()]], reliability(np.log(others.max() / (ours + _NOISE)))
            options.append(Doubt(sample.name, "wrong-class", box, name, other, score))
        if (own := near[index] * is_own).any() and (overlap := overlaps[index, own.argmax()]) < TIGHT:
            better = _rounded(found.boxes[own.argmax()])
            options.append(Doubt(sample.name, "loose", box, name, name, own.max() * (1 - overlap), better))
        # That the model finds nothing says little where it often misses the class.
        unseen = 1 - (found.scores * (overlaps[index] >= _NEAR_IT)).max(initial=0) / _FAINT
        options.append(Doubt(sample.name, "spurious", box, name, None, 0.6 * unseen * recalls[number] ** 8))
        yield max(options, key=lambda doubt: doubt.score)


def _missing(sample: Sample, found: Detections, classes: Sequence[str], reliability: Reliability) -> Iterator[Doubt]:
    found = _objects(found)
    overlaps = pairwise_iou(found.boxes, sample.boxes)
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (found.boxes, sample.boxes)]
    inside = overlaps / (1 + overlaps) * (areas[0][:, None] + areas[1]) / areas[0][:, None].clip(1e-9)
    for index, (box, score, number) in enumerate(zip(*found[:3], strict=True)):
        is_ignored = (inside[index] > _ON_IT) & (sample.kinds == Kind.CROWD)
        if not (is_ignored | (overlaps[index] >= _NEAR_IT)).any():
            part = (inside[index] * (sample.classes == number)).max(initial=0)  # it may be a piece of that object
            borne_out = reliability(_logit(score * (1 - part**2 / 2)).item())
            yield Doubt(sample.name, "missing", _rounded(box), None, classes[number], borne_out)


def _rounded(box: np.ndarray) -> Box:
    xmin, ymin, xmax, ymax = box.astype(float).round(2).tolist()
    return xmin, ymin, xmax, ymax


def remember(root: Path, doubts: Sequence[Doubt]) -> None:
    """For `label`, in the cache: an audit changes nothing in the dataset."""
    (path := _memory(root)).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps([doubt._asdict() for doubt in doubts]).encode())


def remembered(root: Path) -> list[Doubt]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return [Doubt(**fields) for fields in json.loads(_memory(root).read_bytes())]
    return []


def _memory(root: Path) -> Path:
    return runtime.cache_folder() / "doubts" / f"{hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]}.json"
