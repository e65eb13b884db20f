"""What the mask head learns from a canvas: boxes near its outlined objects, and what of each box the object covers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from model.config import MASK_SIDE
from model.imaging.detections import areas
from model.imaging.outlines import Outline, rasterize
from training.datasets.records import Kind
from training.inputs.mosaics import Canvas, Piece

_JITTER = 0.05  # the greatest deviation of an edge, as a share of the box's side: a detector's boxes are not exact
_FINER = 4  # points along each side of a cell, at which its share is counted
_WHOLE_ENOUGH = 0.5  # of a box's area, for it to be a target


class MaskTargets(NamedTuple):
    """Arrays or tensors. In a batch, each starts with B."""

    boxes: Any  # [R, 4], on the canvas
    covered: Any  # [R, MASK_SIDE, MASK_SIDE]: the share of each cell of a grid over the box
    weights: Any  # [R]: 1, or 0 if the canvas shows no outline


class _Shown(NamedTuple):
    piece: Piece
    outline: Outline
    box: np.ndarray  # on the canvas, cut to the piece


def mask_targets(canvas: Canvas, count: int, random: np.random.Generator) -> MaskTargets:
    """Where there are fewer than `count` objects, each is shown in several boxes."""
    shown = [each for piece in canvas.pieces for each in _shown(piece)]
    boxes, covered = np.zeros((count, 4), np.float32), np.zeros((count, MASK_SIDE, MASK_SIDE), np.float32)
    for row, index in enumerate(np.resize(random.permutation(len(shown)), count) if shown else ()):
        piece, outline, box = shown[index]
        shifts = random.uniform(0, _JITTER) * random.standard_normal(4).clip(-3, 3)
        boxes[row] = _cut(box + shifts * np.tile(box[2:] - box[:2], 2), piece)
        covered[row] = piece.example.oriented(_covered(outline, piece.example.to_picture(boxes[row] - _shift(piece))))
    return MaskTargets(boxes, covered, np.full(count, bool(shown), np.float32))


def _covered(outline: Outline, box: np.ndarray) -> np.ndarray:
    fine = rasterize(outline, box.tolist(), (_FINER * MASK_SIDE, _FINER * MASK_SIDE))
    return np.asarray(fine.reshape(MASK_SIDE, _FINER, MASK_SIDE, _FINER).mean((1, 3)))


def _shown(piece: Piece) -> Iterator[_Shown]:
    sample = piece.example.sample
    boxes = piece.example.to_network(sample.boxes) + _shift(piece)
    inside = _cut(boxes, piece)
    wanted = (sample.kinds == Kind.OBJECT) & (areas(inside) > _WHOLE_ENOUGH * areas(boxes))
    for outline, box, is_wanted in zip(sample.every_outline, inside, wanted, strict=True):
        if outline and is_wanted:
            yield _Shown(piece, outline, box)


def _shift(piece: Piece) -> np.ndarray:
    return np.asarray(piece.target.box - piece.source.box)


def _cut(boxes: np.ndarray, piece: Piece) -> np.ndarray:
    """To where the piece shows its picture, and not its padding."""
    end = np.minimum(piece.target.box[2:], piece.example.size[::-1] + _shift(piece)[2:])
    return np.asarray(boxes.clip(np.tile(piece.target.box[:2], 2), np.tile(end, 2)))
