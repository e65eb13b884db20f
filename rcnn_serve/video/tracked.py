"""A frame's result with tracks and counts, and how it is drawn."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw

from model.imaging import drawing
from model.imaging.detections import Detections
from model.inference.prediction import Prediction
from rcnn_serve.video.events import Crossing, Visit
from rcnn_serve.video.regions import Line, LinesAndZones, Point

_LINE, _ZONE, _PANEL = "#ffd60a", "#4cf0ff", "#1c2330"
_MOST_GRID_LINES = 14


@dataclass(frozen=True, eq=False)
class TrackedPrediction(Prediction):
    crossings: Sequence[Crossing] = ()  # that this frame adds to the totals
    visits: Sequence[Visit] = ()  # that have ended with this frame
    staying: Sequence[Visit] = ()  # the visits that go on
    _untracked: Detections | None = field(default=None, repr=False)  # wanted, but not shown while a track is in doubt
    # The regions and trails are in the first frame's pixels. In this one they are shifted, and then scaled.
    _regions: LinesAndZones = field(default=LinesAndZones(), repr=False)
    _trails: Mapping[int, Sequence[Point]] = field(default_factory=dict, repr=False)
    _view: tuple[Point, Point] = field(default=((0, 0), (1, 1)), repr=False)
    _has_grid: bool = field(default=False, repr=False)

    def draw(self) -> Image.Image:
        """With track numbers, trails, lines, zones, and the totals or else a grid of coordinates."""
        assert self.tracks is not None
        tracks = self.tracks.tolist()
        rows = reversed(list(zip(self.boxes, self.labels, tracks, self.detections.outlines(), strict=True)))
        marks = [drawing.Mark(box, f"{name} {n}", drawing.class_colour(n), outline) for box, name, n, outline in rows]
        image = drawing.draw(self._picture(), marks)
        canvas, unit = ImageDraw.Draw(image), drawing.unit(image)
        width = max(2, round(2 * unit))
        if self._has_grid:
            _draw_grid(image, unit)
        for track in tracks:
            canvas.line(self._placed(*self._trails[track]), drawing.class_colour(track), width, "curve")
        for zone in self._regions.zones:
            corners = self._placed(*zone.corners)
            canvas.line([*corners, corners[0]], _ZONE, width, "curve")
            drawing.tag(image, zone.name, *min(corners, key=lambda corner: corner[::-1]), _PANEL)
        for line in self._regions.lines:
            _draw_line(image, Line(line.name, *self._placed(line.start, line.end)), unit, width)
        top = 0.0
        for text in () if self._has_grid else self._totals():
            top = drawing.tag(image, text, 0, top, _PANEL, below=True)
        return image

    def _to_hide(self) -> list[Detections]:
        return [self.detections, *filter(None, [self._untracked])]

    def _placed(self, *points: Point) -> list[Point]:
        (right, down), (wider, taller) = self._view
        return [((x + right) * wider, (y + down) * taller) for x, y in points]

    def _totals(self) -> list[str]:
        ways = [f"{name} {way}: {_listed(counts)}" for name, both in self.lines.items() for way, counts in both.items()]
        return [*ways, *(f"{name}: {_listed(counts)}" for name, counts in self.zones.items())]


def _draw_grid(image: Image.Image, unit: float) -> None:
    """At round coordinates, which are written along the top and the left. Light beside dark shows on any picture."""
    least = max(image.size) / _MOST_GRID_LINES
    power = 10 ** max(1, math.floor(math.log10(least)))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    canvas, width = ImageDraw.Draw(image, "RGBA"), max(1, round(unit / 2))
    columns, rows = (range(step, side, step) for side in image.size)
    for beside, colour in ((width, "#00000070"), (0, "#ffffffb0")):
        for x in columns:
            canvas.line([(x + beside, 0), (x + beside, image.height)], colour, width)
        for y in rows:
            canvas.line([(0, y + beside), (image.width, y + beside)], colour, width)
    for x, y in (*((x, 0) for x in columns), *((0, y) for y in rows)):
        drawing.tag(image, str(x + y), x, y, _PANEL, below=True)


def _draw_line(image: Image.Image, line: Line, unit: float, width: int) -> None:
    """With an arrow that points `in`."""
    canvas, middle, inward = ImageDraw.Draw(image), np.add(line.start, line.end) / 2, np.array(line.inward) * unit
    tip, side = middle + 26 * inward, 6 * inward[::-1] * (1, -1)
    canvas.line([line.start, line.end], _LINE, width)
    canvas.line([tuple(middle), tuple(middle + 18 * inward)], _LINE, width)
    canvas.polygon([tuple(tip), tuple(tip - 11 * inward + side), tuple(tip - 11 * inward - side)], _LINE)
    is_down = inward[1] > 0
    x, y = tip + np.array([-8, 9 if is_down else -9]) * unit
    drawing.tag(image, f"{line.name} in", x, y, _PANEL, below=is_down)


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {label}" for label, count in counts.items()) or "0"
