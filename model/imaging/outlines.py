"""An object's outline, whether it was drawn or predicted, and the forms that others want it in.

An outline is a shapely polygon, or several, in continuous pixels. It holds the pixels whose centres lie in it, and
takes memory by the length of its edge, where a mask would by the size of its image.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import shapely
from pycocotools import mask as coco

from model.config import Shape
from model.imaging import contours

Outline = shapely.Polygon | shapely.MultiPolygon
Rle = dict[str, Any]  # COCO's run lengths, as pycocotools holds them
Window = tuple[int, int, int, int]  # a box of whole pixels

_SPECK = 0.02  # of a predicted mask's area. Parts and holes below it are noise
_TOLERANCE = 0.1  # of a grid's cell, by which a predicted outline is simplified


class RotatedBox(NamedTuple):
    x: float  # of the centre
    y: float
    width: float  # the longer side
    height: float
    angle: float  # degrees clockwise on the screen, from the x axis to the longer side, in [-90, 90)


ROTATED_COLUMNS = tuple(f"rotated_{name}" for name in RotatedBox._fields)  # in tables


def from_grids(grids: Sequence[np.ndarray] | np.ndarray, boxes: np.ndarray, least: float = 0.5) -> list[Outline]:
    """From the mask head's uint8 [M, M], each of which covers its box. If no chance reaches `least`, it is the box."""
    if not len(grids):
        return []
    side, corners = len(grids[0]), np.asarray(boxes, float)
    places, cells = np.r_[0, np.arange(side) + 0.5, side], np.r_[0, np.arange(side), side - 1]  # edges and centres
    rings = contours.above(np.stack([*grids])[:, cells][:, :, cells], places, places, 255 * least)
    exact = contours.assembled(contours.without_specks(rings, _SPECK), len(grids), shapely.box(0, 0, side, side))
    simple = shapely.simplify(exact, _TOLERANCE, preserve_topology=False)
    simple = np.where(shapely.is_empty(simple), exact, simple)  # a sliver can vanish
    points, rows = shapely.get_coordinates(simple, return_index=True)
    zooms = (corners[:, 2:] - corners[:, :2]) / side
    return [*shapely.set_coordinates(simple, (points * zooms[rows] + corners[rows, :2]).round(2))]


def from_mask(mask: np.ndarray, left: float = 0, top: float = 0) -> Outline:
    """Around exactly the true pixels of [H, W], whose corner is at that place."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if not len(rows):
        return shapely.MultiPolygon()
    window = np.pad(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] != 0, 1)
    ys, xs = (np.arange(used[0] - 1, used[-1] + 2) + 0.5 for used in (rows, columns))
    (exact,) = contours.assembled(contours.above(window[None], xs + left, ys + top, 0.5), 1, shapely.MultiPolygon())
    return cast(Outline, exact.simplify(0))


def moved(outline: Outline, move: Callable[[np.ndarray], np.ndarray]) -> Outline:
    """`move` takes and gives points [P, 2]."""
    return shapely.transform(outline, move)


def loops(outline: Outline) -> list[list[np.ndarray]]:
    """For each part, its edge and then those of its holes: points [P, 2], of which the last is not the first again."""
    parts = shapely.get_parts(shapely.orient_polygons(outline))
    return [[shapely.get_coordinates(r)[:-1] for r in shapely.get_rings(part)] for part in parts if part.area]


def polygons(outline: Outline) -> list[np.ndarray]:
    """Points [P, 2] for each part, as COCO has them. It knows no holes, so a cut of no width leads to each."""
    return [joined(part) for part in loops(outline)]


def joined(rings: Sequence[np.ndarray]) -> np.ndarray:
    """One polygon that goes to each further ring by a short way, around it, and back by the same way."""

    def join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        way = shapely.get_coordinates(shapely.shortest_line(shapely.multipoints(first), shapely.multipoints(second)))
        i, j = (np.abs(ring - end).sum(1).argmin() for ring, end in zip((first, second), way, strict=True))
        return np.vstack([first[: i + 1], second[j:], second[: j + 1], first[i:]])

    return functools.reduce(join, rings)


def to_rle(parts: Sequence[np.ndarray], shape: Shape) -> Rle:
    """The pixels of an outline's polygons, in an image of that height and width. No mask is made on the way."""
    # As one path, which returns to its start after each part: merging parts would reserve four bytes for each pixel.
    path = np.vstack([points for part in parts for points in (part, part[:1], parts[0][:1])] or [np.zeros((3, 2))])
    rle: Rle = coco.frPyObjects([path.ravel()], *shape)[0]
    return rle


def area(rle: Rle) -> int:
    return int(coco.area(rle))


def rasterize(outline: Outline, box: Sequence[float], shape: Shape) -> np.ndarray:
    """bool [rows, columns]: a grid that covers the box, true where a cell's centre lies in the outline."""
    xmin, ymin, xmax, ymax = map(float, box)
    zoom = shape[1] / (xmax - xmin), shape[0] / (ymax - ymin)
    return _filled([(part - (xmin, ymin)) * zoom for part in polygons(outline)], shape)


def in_window(parts: Sequence[np.ndarray], window: Window) -> np.ndarray:
    """bool [rows, columns]: those pixels of the mask of an outline's polygons."""
    left, top, right, bottom = window
    return _filled([part - (left, top) for part in parts], (bottom - top, right - left))


def _filled(parts: Sequence[np.ndarray], shape: Shape) -> np.ndarray:
    return np.asarray(coco.decode(to_rle(parts, shape)).view(bool))


def rotated_box(outline: Outline) -> RotatedBox:
    """The smallest around it."""
    corners = shapely.get_coordinates(shapely.oriented_envelope(outline))
    corners = corners[:4] if len(corners) > 2 else corners[[0, -1, -1, 0]]  # around a line or a point
    sides = sorted(np.diff(corners[:3], axis=0).tolist(), key=lambda side: (round(math.hypot(*side), 2), abs(side[0])))
    short, (across, down) = sides
    x, y = corners.mean(0).tolist()
    angle = (round(math.degrees(math.atan2(down, across)), 2) + 90) % 180 - 90
    return RotatedBox(*(round(value, 2) for value in (x, y, math.hypot(across, down), math.hypot(*short), angle)))


def corners(box: RotatedBox) -> np.ndarray:
    """[4, 2]"""
    cos, sin = math.cos(math.radians(box.angle)), math.sin(math.radians(box.angle))
    offsets = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (box.width / 2, box.height / 2)
    return np.asarray(offsets @ [[cos, sin], [-sin, cos]] + (box.x, box.y))
