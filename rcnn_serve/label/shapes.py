"""Shapes as LabelMe writes them. The page gets and returns them whole, so what it cannot edit is kept."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from model.imaging import outlines
from model.imaging.detections import LabelledBox
from training.curation.edits import Boxes
from training.datasets import shapes
from training.datasets.formats import labelme
from training.datasets.records import Kind, Label, Sample
from training.datasets.syntax.json_files import lowered

Shape = dict[str, Any]

SUGGESTION = "suggestion"  # a shape's key for its score, until a person changes it or confirms the photo
_FLAGS = {Kind.OBJECT: {}, Kind.DIFFICULT: {"difficult": True}, Kind.CROWD: {"iscrowd": True}}


class ValidShape(BaseModel):
    model_config = ConfigDict(extra="allow")

    label: Annotated[str, Field(min_length=1)]
    points: Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(min_length=1)]
    shape_type: str | None = None


def rectangle(label: str, box: Sequence[float], kind: Kind = Kind.OBJECT) -> Shape:
    xmin, ymin, xmax, ymax = (round(float(value), 2) for value in box)
    points = [[xmin, ymin], [xmax, ymax]]
    return {"label": label, "points": points, "group_id": None, "shape_type": "rectangle", "flags": dict(_FLAGS[kind])}


def suggested(found: LabelledBox) -> Shape:
    return rectangle(found.label, found[2:]) | {SUGGESTION: round(found.score, 2)}


def of_sample(sample: Sample, classes: Sequence[str]) -> list[Shape]:
    rows = zip(sample.classes.tolist(), sample.boxes.tolist(), sample.kinds.tolist(), strict=True)
    return [
        rectangle(classes[index], box, Kind(kind)) | ({"shape_type": "polygon", "points": corners(own)} if own else {})
        for (index, box, kind), own in zip(rows, sample.every_outline, strict=True)
    ]


def corners(outline: outlines.Outline) -> list[list[float]]:
    """Of one polygon, however many parts and holes there are, so that an object moves and is deleted as a whole."""
    return list(outlines.joined(outlines.polygons(outline)).round(2).tolist())


def labels_of(drawn: Iterable[Shape]) -> list[Label]:
    """The objects that training reads in them, as boxes."""
    found = []
    for shape in drawn:
        with contextlib.suppress(ValueError):  # a point or a line
            found.append(labelme.label_of(lowered(shape))._replace(outline=None))
    return shapes.joined(found)


def boxes_of(drawn: Iterable[Shape]) -> Boxes:
    found = labels_of(drawn)
    return Boxes(np.array([each.box for each in found]).reshape(-1, 4), np.array([each.name for each in found], str))
