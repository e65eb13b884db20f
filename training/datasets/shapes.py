"""The upright box and the outline of each shape that labelling tools draw. Angles are clockwise degrees."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVarTuple

import numpy as np
import shapely

from model.imaging import outlines
from model.imaging.outlines import Outline, RotatedBox
from training.datasets.records import Box, Kind, Label, Traced

_Written = TypeVarTuple("_Written")

_SLIP = 0.01  # of a polygon's area. A loop that is smaller is a slip of the hand, and is undone
_ELLIPSE_POINTS = 48  # a multiple of four, so that an upright one touches its box


class Drawn(NamedTuple):
    box: Box
    outline: Traced = None

    def label(self, name: str, kind: Kind = Kind.OBJECT, group: str | None = None) -> Label:
        return Label(name, self.box, kind, group, outline=self.outline)


def around(coordinates: Sequence[float]) -> Box:
    """Around the points x1, y1, x2, y2..."""
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise ValueError(f"the shape has {len(coordinates)} coordinates, and needs two or more pairs")
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def from_corner(x: float, y: float, width: float, height: float) -> Box:
    return x, y, x + width, y + height


def from_centre(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def traced(read: Callable[[*_Written], Outline], *written: *_Written) -> Outline | ValueError:
    """The outline that `read` makes of what is written, or else its fault, which does not cost the box."""
    try:
        outline = read(*written)
    except ValueError as error:
        return error.with_traceback(None)
    return outline if outline.area else ValueError("it has no area")


def enclosed(*parts: Sequence[float]) -> Outline:
    """By polygons x1, y1, x2, y2... One may touch itself, as tools do to reach a hole or a further part."""
    whole = []
    for coordinates in parts:
        if len(coordinates) % 2:
            raise ValueError(f"it has {len(coordinates)} coordinates, which are not pairs")
        if len(coordinates) < 6:
            raise ValueError("it has fewer than three points")
        written = shapely.Polygon(np.reshape(coordinates, (-1, 2)))
        whole.append(shapely.make_valid(written, method="structure", keep_collapsed=False))
        # Where it crosses itself, the written one counts an area twice, or takes it away.
        if abs(whole[-1].area - written.area) > _SLIP * whole[-1].area:
            raise ValueError("it crosses itself")
    return _union(whole)


def _union(parts: Sequence[shapely.Geometry]) -> Outline:
    union = parts[0] if len(parts) == 1 else shapely.union_all(parts)
    return union if isinstance(union, Outline) else shapely.MultiPolygon()


def polygon(coordinates: Sequence[float]) -> Drawn:
    return Drawn(around(coordinates), traced(enclosed, coordinates))


def turned(box: Box, degrees: float, pivot: tuple[float, float] | None = None) -> Drawn:
    """A box that is turned about `pivot`, or else about its centre. One that is not has no outline."""
    if not degrees:
        return Drawn(box)
    xmin, ymin, xmax, ymax = box
    centre = (xmin + xmax) / 2, (ymin + ymax) / 2
    corners = outlines.corners(RotatedBox(*centre, xmax - xmin, ymax - ymin, 0))
    return polygon(_rotated(corners, degrees, pivot or centre))


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Drawn:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    half_width, half_height = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    turn = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    points = np.stack([x + radius_x * np.cos(turn), y + radius_y * np.sin(turn)], 1)
    return Drawn(
        from_centre(x, y, 2 * half_width, 2 * half_height), traced(enclosed, _rotated(points, degrees, (x, y)))
    )


def _rotated(points: np.ndarray, degrees: float, pivot: tuple[float, float]) -> list[float]:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return [*((points - pivot) @ [[cos, sin], [-sin, cos]] + pivot).ravel().tolist()]


def joined(parts: Iterable[Label]) -> list[Label]:
    """An object that is partly hidden is drawn as several outlines, which share a class and a group."""
    whole: dict[object, Label] = {}
    for position, label in enumerate(parts):
        identity = position if label.group is None else (label.name, label.group)
        if first := whole.get(identity):
            whole[identity] = first._replace(box=around(first.box + label.box), outline=_both(first, label))
        else:
            whole[identity] = label
    return list(whole.values())


def _both(first: Label, second: Label) -> Traced:
    """Half an outline would teach that the other half is background."""
    if not isinstance(first.outline, Outline):
        return first.outline
    return _union([first.outline, second.outline]) if isinstance(second.outline, Outline) else second.outline
