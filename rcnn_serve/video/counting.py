"""From the places of followed objects to crossings of lines, and to visits of zones."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from rcnn_serve.video.events import Crossing, Visit
from rcnn_serve.video.regions import EDGE_SHARE, Line, LinesAndZones, Point, Zone
from rcnn_serve.video.sides import FAR, Depths, Side, When
from rcnn_serve.video.tracking import Followed

_PRESENT_SECONDS = 0.5  # for which an object that is missed still counts as inside a zone
_INSET = 0.01  # pixels: what stands on the frame's edge is inside a zone that reaches that edge


@dataclass
class _Passage:
    """One object and one line. Points are the scene's, which the camera's motion does not change."""

    side: Side
    first: Point
    latest: Point
    is_through: bool = False  # whether its latest change of side was between the line's ends


@dataclass
class _Stay:
    """One object and one zone."""

    side: Side
    start: When


@dataclass
class _Object:
    followed: Followed
    first: When
    last: When  # of its sightings
    passages: dict[str, _Passage] = field(default_factory=dict)
    stays: dict[str, _Stay] = field(default_factory=dict)
    has_entered: bool = False  # whether the way from the frame's edge to its first box has been counted
    # Until its track has a number: the line, whether inwards, and when. The zone, the start, the end, and how.
    crossed: list[tuple[str, bool, When]] = field(default_factory=list)
    visited: list[tuple[str, When, When, str]] = field(default_factory=list)


class TrackCounter:
    """For one video, whose frames have `size`. It counts the classes at the positions `wanted`."""

    def __init__(
        self, regions: LinesAndZones, size: tuple[int, int], classes: Sequence[str], wanted: Collection[int]
    ) -> None:
        self._regions, self._size, self._classes, self._wanted = regions, size, classes, wanted
        self._borders = {zone.name: zone.border(*size) for zone in regions.zones}
        self._totals = {line.name: {"in": Counter[str](), "out": Counter[str]()} for line in regions.lines}
        self._objects: dict[int, _Object] = {}
        self._offset: Point = 0, 0

    def update(
        self, followed: Sequence[Followed], now: When, offset: Point, is_last: bool
    ) -> tuple[list[Crossing], list[Visit]]:
        """The new crossings, and the visits that have ended. `offset` is how far the scene has moved in the picture."""
        lost, self._objects, self._offset = self._objects, {}, offset
        for each in followed if self._regions else ():
            known = self._objects[each.key] = lost.pop(each.key) if each.key in lost else _Object(each, now, now)
            known.followed = each
            if not each.unseen:
                self._see(known, now)
            if each.came_from and not known.has_entered:
                self._enter(known, each.came_from)
            if each.left_at:
                self._leave(known, each.left_at, now)
            if is_last:
                self._settle(known)
        for known in lost.values():
            self._lose(known)
        counted = self._counted([*lost.values(), *self._objects.values()])
        crossings = [crossing for known in counted if known.crossed for crossing in self._crossings(known)]
        return crossings, [visit for known in counted if known.visited for visit in self._visits(known)]

    def start_afresh(self) -> None:
        """After the lines and zones have been moved, which nothing has crossed by that."""
        for known in self._objects.values():
            self._lose(known)
            known.passages, known.stays, known.has_entered = {}, {}, True

    def lines(self) -> dict[str, dict[str, dict[str, int]]]:
        return {name: {way: dict(counts) for way, counts in ways.items()} for name, ways in self._totals.items()}

    def zones(self) -> dict[str, dict[str, int]]:
        inside = {zone.name: Counter[str]() for zone in self._regions.zones}
        for known, name, _ in self._inside():
            if known.followed.unseen <= _PRESENT_SECONDS:
                inside[name][self._classes[known.followed.kind]] += 1
        return {name: dict(counts) for name, counts in inside.items()}

    def staying(self) -> list[Visit]:
        """The visits that have not ended."""
        return [self._visit(known, name, stay.start, known.last, "ongoing") for known, name, stay in self._inside()]

    def _see(self, known: _Object, now: When) -> None:
        """Only where an object was seen counts, never where it is merely expected."""
        each, known.last = known.followed, now
        points = self._in_scene(each.place), self._in_scene(each.seen), self._in_scene(each.expected)
        for line in () if each.left_at else self._regions.lines:
            depths = Depths(*(line.depth(point) / each.size for point in points))
            if (passage := known.passages.get(line.name)) is None:
                passage = known.passages[line.name] = _Passage(Side(depths.seen > 0), points[1], points[1])
            self._move(passage, line, points[1])
            far = min(FAR, self._room(line, points[0], depths.place > 0) / each.size)
            if (when := passage.side.update(depths, now, far)) and passage.is_through:
                known.crossed.append((line.name, passage.side.is_in, when))
        for zone in self._regions.zones:
            depths = Depths(*(self._depth(zone, point) / each.size for point in points))
            if (stay := known.stays.get(zone.name)) is None:
                stay = known.stays[zone.name] = _Stay(Side(depths.seen > 0), now)
            far = min(FAR, zone.thickness / 2 / each.size) if depths.place > 0 else FAR
            if when := stay.side.update(depths, now, far):
                if not stay.side.is_in:
                    known.visited.append((zone.name, stay.start, when, "left"))
                stay.start = when

    def _enter(self, known: _Object, edge: Point) -> None:
        known.has_entered, edge = True, self._in_scene(edge)
        for line in self._regions.lines:
            if (passage := known.passages.get(line.name)) and self._passes(line, edge, passage.first):
                known.crossed.insert(0, (line.name, line.depth(passage.first) > 0, known.first))

    def _leave(self, known: _Object, edge: Point, now: When) -> None:
        edge = self._in_scene(edge)
        for line in self._regions.lines:
            if passage := known.passages.get(line.name):
                self._move(passage, line, edge)
                if (line.depth(edge) > 0) != passage.side.is_in:
                    self._cross(known, line.name, passage.side.since or now)

    def _settle(self, known: _Object) -> None:
        """It will not be seen again, so its last box is all that there is to go by."""
        for name, passage in known.passages.items():
            if passage.side.since and passage.side.is_due and not passage.side.has_jumped:
                self._cross(known, name, passage.side.since)

    def _lose(self, known: _Object) -> None:
        self._settle(known)
        how = "left" if known.followed.left_at else "lost"
        known.visited += [(name, stay.start, known.last, how) for name, stay in known.stays.items() if stay.side.is_in]

    def _cross(self, known: _Object, line: str, when: When) -> None:
        passage = known.passages[line]
        passage.side.change()
        if passage.is_through:
            known.crossed.append((line, passage.side.is_in, when))

    def _move(self, passage: _Passage, line: Line, point: Point) -> None:
        if (line.depth(point) > 0) != (line.depth(passage.latest) > 0):
            passage.is_through = self._passes(line, passage.latest, point)
        passage.latest = point

    def _passes(self, line: Line, start: Point, end: Point) -> bool:
        """Whether the way between two points leads through the line. One that ends near an edge reaches that edge."""
        point = line.meeting(start, end)
        return point is not None and (line.spans(point) or line.spans(self._inward(point)))

    def _depth(self, zone: Zone, point: Point) -> float:
        distance = min((piece.distance(point) for piece in self._borders[zone.name]), default=math.inf)
        inward = self._inward(point)
        return distance if zone.holds(*point) or (inward != point and zone.holds(*inward)) else -distance

    def _room(self, line: Line, point: Point, is_in: bool) -> float:
        """How much farther from the line a point can get within the frame."""
        axes = zip(point, self._offset, line.inward, self._size, strict=True)
        return min(
            (side - at - moved if (way > 0) == is_in else at + moved) / abs(way) for at, moved, way, side in axes if way
        )

    def _in_scene(self, point: Point) -> Point:
        (x, y), (width, height) = point, self._size
        return min(max(x, _INSET), width - _INSET) - self._offset[0], min(
            max(y, _INSET), height - _INSET
        ) - self._offset[1]

    def _inward(self, point: Point) -> Point:
        """A point at the edge of the frame that the lines and zones were drawn on, moved clear of that edge."""
        (x, y), (width, height), most = point, self._size, 1 - EDGE_SHARE
        return min(max(x, EDGE_SHARE * width), most * width), min(max(y, EDGE_SHARE * height), most * height)

    def _counted(self, objects: Collection[_Object]) -> list[_Object]:
        return [known for known in objects if known.followed.number and known.followed.kind in self._wanted]

    def _inside(self) -> Iterator[tuple[_Object, str, _Stay]]:
        for known in self._counted(self._objects.values()):
            yield from ((known, name, stay) for name, stay in known.stays.items() if stay.side.is_in)

    def _crossings(self, known: _Object) -> Iterator[Crossing]:
        label, crossed, known.crossed = self._classes[known.followed.kind], known.crossed, []
        for line, is_inward, when in crossed:
            direction = "in" if is_inward else "out"
            self._totals[line][direction][label] += 1
            yield Crossing(line, direction, label, known.followed.number, *when)

    def _visits(self, known: _Object) -> list[Visit]:
        visited, known.visited = known.visited, []
        return [self._visit(known, *each) for each in visited]

    def _visit(self, known: _Object, zone: str, start: When, end: When, how: str) -> Visit:
        label, number = self._classes[known.followed.kind], known.followed.number
        return Visit(
            zone, label, number, start.time, end.time, round(end.time - start.time, 6), how, start.clock, end.clock
        )
