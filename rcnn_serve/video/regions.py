"""Lines and zones: reading them, checking them, and their geometry. This needs no extra."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from model.errors import UserError

Point = tuple[float, float]

EDGE_SHARE = 0.015  # of the frame's side: a box, a line or a zone that ends this close to an edge reaches it


@dataclass(frozen=True)
class Line:
    """On a line drawn downwards, `in` is to the right. On one drawn to the right, `in` is upwards."""

    name: str
    start: Point
    end: Point

    @cached_property
    def inward(self) -> Point:
        """The unit normal."""
        length = math.dist(self.start, self.end)
        return (self.end[1] - self.start[1]) / length, (self.start[0] - self.end[0]) / length

    def depth(self, point: Point) -> float:
        """How far a point is into the `in` side."""
        return (point[0] - self.start[0]) * self.inward[0] + (point[1] - self.start[1]) * self.inward[1]

    def spans(self, point: Point) -> bool:
        """Whether a point lies beside the line, and not beyond one of its ends."""
        along = (point[1] - self.start[1]) * self.inward[0] - (point[0] - self.start[0]) * self.inward[1]
        return 0 <= along <= math.dist(self.start, self.end)

    def distance(self, point: Point) -> float:
        if self.spans(point):
            return abs(self.depth(point))
        return min(math.dist(point, self.start), math.dist(point, self.end))

    def meeting(self, first: Point, second: Point) -> Point | None:
        """Where the way between two points changes sides, if it does."""
        before, after = self.depth(first), self.depth(second)
        if (before > 0) == (after > 0):
            return None
        share = before / (before - after)
        return first[0] + share * (second[0] - first[0]), first[1] + share * (second[1] - first[1])


@dataclass(frozen=True)
class Zone:
    name: str
    corners: tuple[Point, ...]

    @cached_property
    def edges(self) -> list[tuple[Point, Point]]:
        return [(a, b) for a, b in itertools.pairwise((*self.corners, self.corners[0])) if a != b]

    @cached_property
    def thickness(self) -> float:
        """Its area over its perimeter: about how far from the border one can get in it, or half of that."""
        area = abs(sum(x1 * y2 - x2 * y1 for (x1, y1), (x2, y2) in self.edges)) / 2
        return area / sum(itertools.starmap(math.dist, self.edges))

    def holds(self, x: float, y: float) -> bool:
        """By the even-odd rule."""
        passed = (
            (y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1) for (x1, y1), (x2, y2) in self.edges
        )
        return sum(passed) % 2 == 1

    def border(self, width: int, height: int) -> list[Line]:
        """The edges that can be crossed: not those that run along the frame's own."""

        def near(point: Point) -> set[int]:
            shares = point[0] / width, point[1] / height, 1 - point[0] / width, 1 - point[1] / height
            return {side for side, share in enumerate(shares) if share <= EDGE_SHARE}

        return [Line(self.name, a, b) for a, b in self.edges if not near(a) & near(b)]


@dataclass(frozen=True)
class LinesAndZones:
    lines: Sequence[Line] = ()
    zones: Sequence[Zone] = ()

    def __bool__(self) -> bool:
        return bool(self.lines or self.zones)

    @staticmethod
    def of(lines: Mapping[str, Any] | None, zones: Mapping[str, Any] | None) -> "LinesAndZones":
        """Each value is a flat sequence of coordinates, or one of points."""
        if not all(isinstance(named, Mapping | None) for named in (lines, zones)):
            raise UserError("Lines and zones need names: pass a dict, as in lines={'door': (384, 0, 384, 576)}.")
        return LinesAndZones(
            [_line(*item) for item in (lines or {}).items()], [_zone(*item) for item in (zones or {}).items()]
        )

    def check_within(self, name: str, width: int, height: int) -> None:
        named = [(f"line {line.name!r}", (line.start, line.end)) for line in self.lines]
        for title, points in (*named, *((f"zone {zone.name!r}", zone.corners) for zone in self.zones)):
            for x, y in points:
                if not (0 <= x <= width and 0 <= y <= height):
                    raise UserError(
                        f"The {title} has the point {x:g},{y:g}, outside the {width}x{height} frame of {name}."
                    )
        for line in self.lines:
            for axis, side in enumerate((width, height)):
                if line.start[axis] == line.end[axis] and line.start[axis] in (0, side):
                    raise UserError(f"The line {line.name!r} lies on the frame's edge, so nothing can cross it.")


def from_flags(flag: str, values: Iterable[str]) -> dict[str, list[str]]:
    """Each value is NAME=X,Y,X,Y..."""
    named: dict[str, list[str]] = {}
    for value in values:
        name, _, numbers = value.rpartition("=")
        if not (name := name.strip()):
            raise UserError(
                f"{flag} {value} has no name. Write it as NAME=X1,Y1,X2,Y2{',X3,Y3...' * (flag == '--zone')}."
            )
        if name in named:
            raise UserError(f"{flag} {name} is given twice. Give each its own name.")
        named[name] = numbers.split(",")
    return named


def _line(name: str, values: Any) -> Line:
    points = _points(f"line {name!r}", name, values)
    if len(points) != 2 or points[0] == points[1]:
        raise UserError(f"The line {name!r} needs two different points: X1,Y1,X2,Y2.")
    return Line(name, *points)


def _zone(name: str, values: Any) -> Zone:
    points = _points(f"zone {name!r}", name, values)
    if len(points) < 3 or np.linalg.matrix_rank(np.subtract(points, points[0])) < 2:
        raise UserError(f"The zone {name!r} needs three corners or more that enclose an area: X1,Y1,X2,Y2,X3,Y3...")
    return Zone(name, tuple(points))


def _points(title: str, name: object, values: Any) -> list[Point]:
    if not isinstance(name, str) or not name:
        raise UserError(f"The {title} needs a text as its name.")
    try:
        points = np.asarray(values, float).reshape(-1, 2)
    except (TypeError, ValueError):
        points = np.array([[math.nan, math.nan]])
    if not np.isfinite(points).all():
        raise UserError(f"The {title} needs an x and a y for each point, as numbers with commas between.")
    if len(points) > 1 and points.max() <= 1 and points.min() >= 0:
        raise UserError(f"The {title} lies within one pixel. Give its points in pixels, not as shares of the frame.")
    return [(x, y) for x, y in points.tolist()]
