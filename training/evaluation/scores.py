"""Scoring detections against labels, with pycocotools."""

import contextlib
import html
import importlib.util
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from model import labels
from model.errors import UserError
from model.imaging import outlines
from model.imaging.detections import Detections
from model.imaging.outlines import Outline
from model.store.manifest import Description
from training.console import say, score_text, show_table
from training.datasets.records import Kind, Sample
from training.evaluation import mistakes, object_sizes
from training.evaluation.thresholds import Ranking, class_threshold

_COLUMNS = {
    "ap50": "AP@0.5",
    "ap": "AP@[.5:.95]",
    "threshold": "threshold",
    "precision": "precision",
    "recall": "recall",
}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[object]]


@dataclass(frozen=True)
class ClassScore:
    boxes: int
    ap50: float | None  # None without a box to find
    ap: float | None
    curve: np.ndarray  # the precision at IoU 0.5, for recall 0, 0.01, ... 1
    ranking: Ranking
    threshold: float  # at which it is served

    @property
    def precision(self) -> float | None:
        """None if nothing is detected."""
        detected, right = self.ranking.counts(self.threshold)
        return right / detected if detected else None

    @property
    def recall(self) -> float | None:
        return self.ranking.counts(self.threshold)[1] / self.boxes if self.boxes else None

    @property
    def is_silent(self) -> bool:
        return self.boxes > 0 and self.precision is None

    def to_json(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in ("boxes", *_COLUMNS)}


class Summary(NamedTuple):
    """Of several classes. Precision and recall are at IoU 0.5 and the served thresholds. None if there is no score."""

    boxes: int
    ap50: float | None
    ap: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True, repr=False)
class Scores:
    """How well a model finds the labelled objects. A score runs from 0 to 1, and is None where nothing can be scored.

    Attributes:
        classes: By name, each class's `boxes`, `ap50`, `ap`, and its `precision` and `recall` at its `threshold`.
        threshold: The one threshold that gives the best F1 on these photos, at IoU 0.5.
        f1: That F1.

    Example:
        >>> scores = evaluate("my-test")
        >>> print(scores.map50, scores.classes["helmet"].recall)
    """

    classes: dict[str, ClassScore]
    threshold: float  # with the best F1 at IoU 0.5, over all classes
    f1: float
    samples: Sequence[Sample] = field(compare=False)
    results: Sequence[Detections] = field(compare=False)  # at any score

    def served_by(self, model: Description) -> Self:
        """With that model's thresholds, in place of those that suit this data best."""
        theirs, known = model.thresholds(), labels.match(list(self.classes), model.classes)
        pairs = zip(self.classes.items(), known, strict=True)
        return replace(
            self,
            classes={name: replace(s, threshold=model.threshold if k is None else theirs[k]) for (name, s), k in pairs},
        )

    @property
    def silent(self) -> list[str]:
        return [name for name, score in self.classes.items() if score.is_silent]

    @property
    def map50(self) -> float | None:
        """mAP@0.5: a detection is right if it has the object's class, and their boxes have an IoU of 0.5 or more."""
        return _mean([score.ap50 for score in self.classes.values()])

    @property
    def map(self) -> float | None:
        """mAP@[.5:.95], which also asks for ever tighter boxes."""
        return _mean([score.ap for score in self.classes.values()])

    @cached_property
    def _of_masks(self) -> "Scores | None":
        has_masks = all(found.masks is not None for found in self.results)
        if not (has_masks and any(sample.outlines for sample in self.samples)):
            return None
        return score(self.samples, self.results, list(self.classes), by_masks=True)

    @property
    def mask_map50(self) -> float | None:
        """As `map50`, by the overlap of the masks. None unless masks were asked for, and the labels have outlines."""
        return self._of_masks.map50 if self._of_masks else None

    @property
    def mask_map(self) -> float | None:
        """As `map`, by the overlap of the masks."""
        return self._of_masks.map if self._of_masks else None

    def _class_rows(self) -> dict[str, dict[str, float | None]]:
        rows = {name: score.to_json() for name, score in self.classes.items()}
        for name, of_masks in self._of_masks.classes.items() if self._of_masks else ():
            rows[name] |= {"mask_ap50": of_masks.ap50, "mask_ap": of_masks.ap}
        return rows

    @property
    def merit(self) -> float:
        """What a run chooses by."""
        return ((self.map50 or 0) + (self.map or 0)) / 2

    @property
    def total(self) -> Summary:
        each = self.classes.values()
        detected, right = np.sum([score.ranking.counts(score.threshold) for score in each], 0).tolist()
        boxes = sum(score.boxes for score in each)
        return Summary(
            boxes, self.map50, self.map, right / detected if detected else None, right / boxes if boxes else None
        )

    @cached_property
    def sizes(self) -> dict[str, Summary]:
        """By "small", "medium" and "large": under 32 px, up to 96 px and above, in a photo that is 640 px long."""
        sizes = {}
        for size, areas in object_sizes.AREAS.items():
            of_size = score(self.samples, self.results, list(self.classes), areas)
            served = {name: replace(s, threshold=self.classes[name].threshold) for name, s in of_size.classes.items()}
            sizes[size] = replace(of_size, classes=served).total
        return sizes

    @cached_property
    def verdicts(self) -> list[mistakes.Verdict]:
        """On each sample, at the thresholds that are served."""
        thresholds = np.array([score.threshold for score in self.classes.values()], np.float32)
        pairs = zip(self.samples, self.results, strict=True)
        return [mistakes.judge(sample, found, thresholds[found.classes]) for sample, found in pairs]

    @property
    def confusion(self) -> np.ndarray:
        return mistakes.confusion(self.verdicts, len(self.classes))

    def to_json(self) -> dict[str, Any]:
        masks = {"mask_map50": self.mask_map50, "mask_map": self.mask_map} if self._of_masks else {}
        sizes = {size: summary._asdict() for size, summary in self.sizes.items()}
        return {"map50": self.map50, "map": self.map, **masks, "classes": self._class_rows(), "sizes": sizes}

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each class: `boxes`, `ap50`, `ap`, `threshold`, `precision` and `recall`."""
        if not importlib.util.find_spec("pandas"):
            raise UserError("to_pandas() needs pandas. Run `pip install pandas`.")
        frame = importlib.import_module("pandas").DataFrame.from_dict(self._class_rows(), orient="index")
        return frame.astype(dict.fromkeys(frame.columns.drop("boxes"), float)).rename_axis("class")

    def class_tables(self) -> list[Table]:
        """Of the boxes, then of any masks. Without the classes that are neither labelled nor detected."""
        shown = [name for name, s in self.classes.items() if s.boxes or s.precision is not None]

        def rows(scores: Scores) -> list[tuple[str, ClassScore | Summary]]:
            return [*((name, scores.classes[name]) for name in shown), ("all", scores.total)]

        tables = [_table("class", rows(self), list(_COLUMNS))]
        if self._of_masks:
            _, cells = _table("class", rows(self._of_masks), ["ap50", "ap"])
            tables.append(Table(["class", "outlines", "mask AP@0.5", "mask AP@[.5:.95]"], cells))
        return tables

    def size_table(self) -> Table:
        return _table("size", list(self.sizes.items()), ["recall", "precision", "ap50", "ap"])

    def show(self) -> None:
        for table in (*self.class_tables(), self.size_table()):
            show_table(*table)
        if self.silent:
            say(f"Never detected at the threshold that is served: {', '.join(self.silent)}.")

    def __repr__(self) -> str:
        means = f"mAP@0.5 {score_text(self.map50)}, mAP@[.5:.95] {score_text(self.map)}"
        if self._of_masks:
            means += f", mask mAP@0.5 {score_text(self.mask_map50)}, mask mAP@[.5:.95] {score_text(self.mask_map)}"
        return f"<Scores: {means}, on {len(self.samples)} images>"

    def _repr_html_(self) -> str:
        def row(cells: Sequence[object], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

        return f"<p>{html.escape(repr(self)[1:-1])}</p>" + "".join(
            f"<table>{row(header, 'th')}{''.join(row(cells, 'td') for cells in rows)}</table>"
            for header, rows in (*self.class_tables(), self.size_table())
        )


@dataclass(frozen=True, repr=False)
class Evaluation(Scores):
    """A stored model's scores, and what they rest on."""

    trained_on: int  # of the scored photos, those that the model trained on
    left_out: int  # the photos that were not scored for that reason
    report: Path | None

    @property
    def images(self) -> int:
        return len(self.samples)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"images": self.images, "trained_on": self.trained_on, "left_out": self.left_out}


def _table(title: str, rows: Sequence[tuple[str, ClassScore | Summary]], columns: Sequence[str]) -> Table:
    return Table(
        [title, "boxes", *(_COLUMNS[column] for column in columns)],
        [[name, s.boxes, *(score_text(getattr(s, c)) if hasattr(s, c) else "" for c in columns)] for name, s in rows],
    )


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def relabel(found: Detections, theirs: Sequence[str], ours: Sequence[str]) -> Detections:
    """Renumber a model's classes as a dataset's, by name. Those that the dataset lacks are dropped."""
    index = np.array([-1 if k is None else k for k in labels.match(theirs, ours)])[found.classes]
    return found._replace(classes=index).select(index >= 0)


def score(
    samples: Sequence[Sample],
    results: Sequence[Detections],
    classes: Sequence[str],
    areas: tuple[float, float] = (0, np.inf),
    by_masks: bool = False,
) -> Scores:
    """Objects outside `areas`, as `object_sizes` measures them, are neither rewarded nor punished.

    By masks, nor is anything inside the box of an object that has no outline.
    """
    objects, detections, counts = [], [], Counter[int]()
    for image, (sample, found) in enumerate(zip(samples, results, strict=True)):
        # COCO has no "difficult", but it ignores an object whose area is outside the scored range.
        sizes = object_sizes.areas(sample, sample.boxes)
        is_scored = (sample.kinds == Kind.OBJECT) & (areas[0] <= sizes) & (sizes < areas[1])
        is_crowd = sample.kinds == Kind.CROWD
        if by_masks:
            is_crowd |= np.array([not outline for outline in sample.every_outline], bool)
            is_scored &= ~is_crowd
        counts.update(sample.classes[is_scored].tolist())
        labelled = _records(
            image, sample.boxes, category_id=sample.classes, area=np.where(is_scored, sizes, -1), iscrowd=is_crowd
        )
        sizes = object_sizes.areas(sample, found.boxes)
        detected = _records(image, found.boxes, category_id=found.classes, area=sizes, score=found.scores)
        if by_masks:
            _add_masks(labelled, sample.every_outline, sample)
            _add_masks(detected, found.outlines(), sample)
        objects += labelled
        detections += detected
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            *(_coco(samples, len(classes), part) for part in (objects, detections)), "segm" if by_masks else "bbox"
        )
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [list(areas)], ["all"]
        evaluation.params.maxDets = [max(100, 2 * max(len(sample.boxes) for sample in samples))]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]  # [IoU threshold, recall, class]
    rankings = [
        Ranking.of([m for m in evaluation.evalImgs if m and m["category_id"] == k]) for k in range(len(classes))
    ]
    threshold, f1 = Ranking.joined(rankings).best_threshold(counts.total())
    by_class = {}
    for k, (name, ranking) in enumerate(zip(classes, rankings, strict=True)):
        ap50, ap = (float(precision[0, :, k].mean()), float(precision[..., k].mean())) if counts[k] else (None, None)
        own = class_threshold(ranking, counts[k], threshold)
        by_class[name] = ClassScore(counts[k], ap50, ap, precision[0, :, k], ranking, own)
    return Scores(by_class, threshold, f1, samples, results)


def _records(image: int, boxes: np.ndarray, **columns: np.ndarray) -> list[dict[str, Any]]:
    columns["bbox"] = np.concatenate([boxes[:, :2], boxes[:, 2:].astype(float) - boxes[:, :2]], 1)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), image_id=image) for row in rows]


def _add_masks(records: list[dict[str, Any]], each: Sequence[Outline | None], sample: Sample) -> None:
    for record, outline in zip(records, each, strict=True):
        x, y, width, height = record["bbox"]
        polygons = outlines.polygons(outline or shapely.box(x, y, x + width, y + height))
        record["segmentation"] = outlines.to_rle(polygons, (sample.height, sample.width))


def _coco(samples: Sequence[Sample], classes: int, records: list[dict[str, Any]]) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index, "height": s.height, "width": s.width} for index, s in enumerate(samples)],
        "categories": [{"id": index} for index in range(classes)],
        "annotations": [record | {"id": number} for number, record in enumerate(records, 1)],
    }
    coco.createIndex()
    return coco
