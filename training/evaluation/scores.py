"""Scoring detections against labels, with pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from model.imaging.detections import Detections
from training.console import score_text, show_table
from training.datasets.load import count_boxes
from training.datasets.records import Kind, Sample


@dataclass(frozen=True)
class ClassScore:
    boxes: int
    ap50: float | None  # None without a box to find
    ap: float | None
    precision: np.ndarray  # at IoU 0.5, for recall 0, 0.01, ... 1


@dataclass(frozen=True)
class Scores:
    classes: dict[str, ClassScore]
    threshold: float  # with the best F1 at IoU 0.5
    f1: float

    @property
    def map50(self) -> float | None:
        return _mean([score.ap50 for score in self.classes.values()])

    @property
    def map(self) -> float | None:
        return _mean([score.ap for score in self.classes.values()])

    def to_json(self) -> dict[str, Any]:
        classes = {name: {"ap50": s.ap50, "ap": s.ap, "boxes": s.boxes} for name, s in self.classes.items()}
        return {"map50": self.map50, "map": self.map, "classes": classes}

    def show(self) -> None:
        rows = [(name, s.boxes, score_text(s.ap50), score_text(s.ap)) for name, s in self.classes.items()]
        total = ("all", sum(s.boxes for s in self.classes.values()), score_text(self.map50), score_text(self.map))
        show_table(["class", "boxes", "AP@0.5", "AP@[.5:.95]"], [*rows, total])


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def relabel(found: Detections, theirs: Sequence[str], ours: Sequence[str]) -> Detections:
    """Renumber a model's classes as a dataset's, by name. Those that the dataset lacks are dropped."""
    index = np.array([ours.index(name) if name in ours else -1 for name in theirs])[found.classes]
    return found._replace(classes=index).select(index >= 0)


def score(samples: Sequence[Sample], results: Sequence[Detections], classes: Sequence[str]) -> Scores:
    labels = [
        # COCO has no "difficult", but it ignores an object whose area is outside the scored range.
        _record(image, box, index) | {"iscrowd": kind == Kind.CROWD, "area": -1 if kind == Kind.DIFFICULT else 1}
        for image, sample in enumerate(samples)
        for box, index, kind in zip(sample.boxes.tolist(), sample.classes.tolist(), sample.kinds.tolist(), strict=True)
    ]
    detections = [
        _record(image, box, index) | {"score": confidence, "area": 1}
        for image, found in enumerate(results)
        for box, confidence, index in zip(*(column.tolist() for column in found), strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(*(_coco(len(samples), len(classes), part) for part in (labels, detections)), "bbox")
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 2]], ["all"]
        evaluation.params.maxDets = [max(100, 2 * max(len(sample.boxes) for sample in samples))]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # [IoU threshold, recall, class]
    counts = count_boxes(samples, scored_only=True)
    by_class = {
        name: ClassScore(
            counts[k], float(precision[0, :, k].mean()), float(precision[..., k].mean()), precision[0, :, k]
        )
        if counts[k]
        else ClassScore(0, None, None, np.zeros(0))
        for k, name in enumerate(classes)
    }
    return Scores(by_class, *_best_threshold([m for m in evaluation.evalImgs if m], counts.total()))


def _record(image: int, box: list[float], index: int) -> dict[str, Any]:
    return {"image_id": image, "category_id": index, "bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]]}


def _coco(images: int, classes: int, records: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": index} for index in range(classes)],
        "annotations": [record | {"id": number} for number, record in enumerate(records, 1)],
    }
    coco.createIndex()
    return coco


def _best_threshold(matchings: list[Any], objects: int) -> tuple[float, float]:
    counted = [
        (confidence, matched > 0)
        for m in matchings
        for confidence, matched, ignored in zip(m["dtScores"], m["dtMatches"][0], m["dtIgnore"][0], strict=True)
        if not ignored
    ]
    if not any(hit for _, hit in counted):
        return 0.5, 0.0
    confidences, hits = np.array(sorted(counted, reverse=True)).T
    f1 = 2 * np.cumsum(hits) / (np.arange(1, len(hits) + 1) + objects)
    best = int(f1.argmax())
    # Midway to the next detection: on a small split any threshold in that gap gives the same F1.
    below = confidences[best + 1] if best + 1 < len(hits) else 0
    return round(float(confidences[best] + below) / 2, 4), float(f1[best])
