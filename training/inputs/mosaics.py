"""Canvases of one shape, filled with windows of several views. A step then sees more photos, and compiles once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.config import PAD_MULTIPLE, Shape, round_up
from training.inputs.examples import IGNORED, Example, ViewLabels

CELL = PAD_MULTIPLE  # windows start and end at multiples of the coarsest stride, so cached maps can be cut to them
MOST_PIECES = 12
_ON_AN_OBJECT = 0.8  # of the windows; the others lie anywhere
_WHOLE_ENOUGH = 0.9  # of a box's area, for it to be a target in a window
_FITS_A_QUARTER = 0.4  # of the canvas's sides


class Window(NamedTuple):
    """In pixels."""

    top: int
    left: int
    height: int
    width: int

    def cells(self, stride: int) -> tuple[slice, slice]:
        top, left, height, width = (side // stride for side in self)
        return slice(top, top + height), slice(left, left + width)

    @property
    def box(self) -> np.ndarray:
        return np.array([self.left, self.top, self.left + self.width, self.top + self.height], np.float32)


class Piece(NamedTuple):
    example: Example
    source: Window  # in the example's view
    target: Window  # on the canvas
    labels: ViewLabels  # of what it shows, in the canvas's pixels


class Canvas(NamedTuple):
    pieces: list[Piece]
    shape: Shape
    size: Shape  # of the part that is no padding

    @classmethod
    def of(cls, example: Example, classes: int) -> "Canvas":
        """The view as it is."""
        whole = Window(0, 0, *example.shape)
        return cls([Piece(example, whole, whole, example.labels(classes))], example.shape, example.size)


class Mosaics(NamedTuple):
    shape: Shape
    share: float  # of the canvases that are cut in four, where the objects are small enough
    most_boxes: int
    class_weights: np.ndarray  # [K]: the odds that a window is put on an object of each class

    def compose(
        self, first: Example, others: Sequence[Example], random: np.random.Generator, cut: bool = True
    ) -> Canvas:
        """`first` gets the largest part: without `cut`, the whole. What a view cannot fill goes to the next."""
        free, pieces, boxes = self._parts(first, random) if cut else [Window(0, 0, *self.shape)], list[Piece](), 0
        examples = [first, *(others[index] for index in random.choice(len(others), MOST_PIECES - 1))]
        for example in examples:
            if not free:
                break
            part = free.pop(0)
            piece = self._piece(example, part, random)
            if (boxes := boxes + len(piece.labels.boxes)) > self.most_boxes:
                break
            pieces.append(piece)
            top, left, height, width = piece.target
            below = Window(top + height, left, part.height - height, part.width)
            beside = Window(top, left + width, height, part.width - width)
            free += [rest for rest in (below, beside) if rest.height and rest.width]
        return Canvas(pieces, self.shape, self.shape)

    def _parts(self, first: Example, random: np.random.Generator) -> list[Window]:
        (height, width), (boxes, labels) = self.shape, first.targets()
        sides = (boxes[:, 2:] - boxes[:, :2])[labels > 0] / [width, height]
        too_large = len(sides) and np.median(sides.max(1)) > _FITS_A_QUARTER
        if random.random() >= self.share or too_large or min(self.shape) < 4 * CELL:
            return [Window(0, 0, height, width)]
        y, x = (CELL * round(side / CELL * random.uniform(0.35, 0.65)) for side in self.shape)
        rows, columns = ((0, y), (y, height - y)), ((0, x), (x, width - x))
        quarters = [Window(top, left, down, across) for top, down in rows for left, across in columns]
        return sorted(quarters, key=lambda quarter: -quarter.height * quarter.width)

    def _piece(self, example: Example, part: Window, random: np.random.Generator) -> Piece:
        labels = example.labels(len(self.class_weights))
        filled = np.array([round_up(side) for side in example.size[::-1]])  # (x, y), as are the others here
        size = np.minimum(filled, [part.width, part.height])
        # In cells, the range of corners from which a window holds each box whole.
        first = np.ceil((labels.boxes[:, 2:] - size).clip(0) / CELL)
        last = np.minimum(labels.boxes[:, :2], filled - size) // CELL
        odds = np.where(
            (labels.classes > 0) & (first <= last).all(1), self.class_weights[labels.classes.clip(1) - 1], 0
        )
        if odds.any() and random.random() < _ON_AN_OBJECT:
            chosen = random.choice(len(odds), p=odds / odds.sum())
            left, top = CELL * random.integers(first[chosen], last[chosen] + 1)
        else:
            left, top = CELL * random.integers(0, (filled - size) // CELL + 1)
        source = Window(int(top), int(left), int(size[1]), int(size[0]))
        target = source._replace(top=part.top, left=part.left)
        return Piece(example, source, target, _moved(labels, source, target))


def _moved(labels: ViewLabels, source: Window, target: Window) -> ViewLabels:
    inside = labels.boxes.clip(np.tile(source.box[:2], 2), np.tile(source.box[2:], 2))
    visible = (inside[:, 2:] - inside[:, :2]).prod(1) / (labels.boxes[:, 2:] - labels.boxes[:, :2]).prod(1)
    classes = np.where(visible >= _WHOLE_ENOUGH, labels.classes, IGNORED)
    return labels._replace(boxes=inside - source.box + target.box, classes=classes).select(visible > 0)
