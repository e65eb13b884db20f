"""Following objects from frame to frame: a track belongs to an object, and its class is its votes' winner."""

from typing import NamedTuple

import numpy as np

from rcnn_serve.video import boxes, edges, motion, tracks
from rcnn_serve.video.matching import Matches, Now, match
from rcnn_serve.video.regions import Point
from rcnn_serve.video.sightings import Kinds, Sightings
from rcnn_serve.video.tracks import LONGEST_STEP_SECONDS, PATIENCE_SECONDS, TRIAL_SECONDS, WEAK_SECONDS, is_proven

_LEAST_EVIDENCE = 0.2  # what a barely strong box counts for, beside a sure one
_EXIT_SECONDS = 0.3  # of patience for an object that has left the frame, or is on trial
_LOOK_SECONDS = 1.0  # over which the colours are averaged
_UNSEEN_STEPS = 1.5  # for which an object may have been partly in the frame, and not found


class Followed(NamedTuple):
    """An object that is being followed, whether it is in sight or not. A point is the middle of a box's bottom edge."""

    key: int
    number: int  # 0 while it is on trial
    kind: int  # its class
    size: float  # the root of its box's area
    unseen: float  # seconds
    place: Point  # smoothed
    seen: Point  # of its latest box
    expected: Point  # where that was predicted to be
    came_from: Point | None  # on the frame's edge, once it is known to have come in there
    left_at: Point | None  # on the frame's edge


class Tracked(NamedTuple):
    """For each sighting of a frame."""

    numbers: np.ndarray  # of its track, or 0
    classes: np.ndarray  # of its track
    is_too_fast: bool  # whether something seems to have moved too far to be followed


class Tracker:
    """For one video, whose frames have `size`. `shows` is each class's score that earns a number."""

    def __init__(self, kinds: Kinds, shows: np.ndarray, size: tuple[int, int]) -> None:
        self.tracks = tracks.empty(len(shows))
        self._kinds, self._shows = kinds, shows
        self._now = Now(np.nan, 0, size)
        self._keys = self._numbers = 0
        self._latest: tuple[Sightings, np.ndarray] | None = None  # with the key of each one's track, or -1

    def update(self, seen: Sightings, time: float, camera_shift: Point = (0, 0)) -> Tracked:
        self._advance(time, camera_shift)
        matches = self._match(seen)
        is_clear = seen.is_clear((matches.owners >= 0) | seen.is_strong)
        self._correct(seen, matches, is_clear)
        owners = self._begin(seen, matches.owners)
        self._latest = seen, np.append(self.tracks["key"], -1)[owners]
        self._vote(seen, owners)
        self._number(seen, owners, is_clear)
        self._watch_edges()
        numbers, classes = (np.append(self.tracks[field], 0)[owners] for field in ("number", "kind"))
        return Tracked(numbers, classes, matches.is_too_fast)

    def followed(self) -> list[Followed]:
        every = self.tracks
        smoothed = motion.corners(every["state"]["mean"])
        unseen = self._now.time - np.minimum(every["seen"], every["seen_well"] + WEAK_SECONDS)
        numbers = every["key"], every["number"], every["kind"], np.sqrt(boxes.sides(smoothed).prod(1)), unseen
        points = *map(boxes.feet, (smoothed, every["box"], every["expected"])), every["came_from"], every["left_at"]
        return list(map(Followed, *(column.tolist() for column in numbers), *map(_points, points)))

    def _advance(self, time: float, camera_shift: Point) -> None:
        """Forgets those that have been missing for too long, and moves the others to where they should be now."""
        every, before = self.tracks, self._now.time
        is_patient = is_proven(every) & np.isnan(every["left_at"][:, 0])
        # One that was in the frame before always gets its chance in this one, however late that comes.
        is_kept = (every["seen"] == before) | (time - every["seen"] <= PATIENCE_SECONDS)
        is_kept &= is_patient | (before - every["seen"] <= _EXIT_SECONDS)
        if not is_kept.all():
            every = self.tracks = every[is_kept]
        self._now = Now(time, 0 if np.isnan(before) else time - before, self._now.size)
        motion.predict(every["state"], min(self._now.step, PATIENCE_SECONDS))
        if any(camera_shift):
            for points in (every["state"]["mean"][:, :2], every["came_from"], every["left_at"]):
                points[:] += camera_shift
            for corners in (every["box"], every["expected"], every["first_box"]):
                corners[:] += camera_shift * 2

    def _match(self, seen: Sightings) -> Matches:
        if self._latest is None or self._latest[0] is not seen:
            return match(self.tracks, seen, self._kinds, self._now)
        keys = self._latest[1]  # the frame has not changed, so each box is whose it was
        return Matches(np.where(keys < 0, -1, self.tracks["key"].searchsorted(keys)), np.zeros(len(keys), bool), False)

    def _correct(self, seen: Sightings, matches: Matches, is_clear: np.ndarray) -> None:
        """Brings each matched track's motion, looks and proof up to date."""
        every, (time, step, size) = self.tracks, self._now
        which = np.flatnonzero(matches.owners >= 0)
        rows, corners, is_strong = matches.owners[which], seen.boxes[which], seen.is_strong[which]
        states, measured, unseen = every["state"][rows], motion.measured(corners), time - every["seen"][rows]
        every["expected"][rows] = motion.corners(states["mean"])
        states = motion.corrected(states, measured, np.where(is_strong, 1, 2), unseen)
        if (anew := matches.is_leap[which] | (step > LONGEST_STEP_SECONDS)).any():
            velocity = edges.shift(every["box"][rows[anew]], corners[anew], size) / unseen[anew, None]
            states[anew] = motion.start(measured[anew], velocity)
        every["state"][rows] = states
        weight = (is_strong & is_clear[which]) * -np.expm1(-step / _LOOK_SECONDS)
        every["look"][rows] += weight[:, None, None] * (seen.looks[which] - every["look"][rows])
        every["proof"][rows] += seen.confidence[which].clip(_LEAST_EVIDENCE, 1) * is_strong * min(step, TRIAL_SECONDS)

    def _begin(self, seen: Sightings, owners: np.ndarray) -> np.ndarray:
        """Starts a track for each strong sighting that has none, and returns every sighting's track."""
        which = np.flatnonzero(seen.is_strong & (owners < 0))
        if not len(which):
            return owners
        new, owners = np.zeros(len(which), self.tracks.dtype), owners.copy()
        new["key"], new["look"] = self._keys + np.arange(len(new)), seen.looks[which]
        new["state"] = motion.start(motion.measured(seen.boxes[which]))
        new["first_box"] = new["expected"] = seen.boxes[which]
        new["born"], new["first_step"] = self._now.time, self._now.step * (self._now.step <= LONGEST_STEP_SECONDS)
        new["came_from"] = new["left_at"] = np.nan
        owners[which] = len(self.tracks) + np.arange(len(new))
        self.tracks, self._keys = np.concatenate([self.tracks, new]), self._keys + len(new)
        return owners

    def _vote(self, seen: Sightings, owners: np.ndarray) -> None:
        """Records each sighting in its track."""
        every, which = self.tracks, np.flatnonzero(owners >= 0)
        rows = owners[which]
        every["votes"][rows] += seen.votes[which]
        every["kind"][rows] = every["votes"][rows].argmax(1)
        every["best"][rows] = np.maximum(every["best"][rows], seen.scores[which])
        every["box"][rows] = seen.boxes[which]
        every["sightings"][rows] += 1
        every["seen"][rows] = every["seen_well"][rows[seen.is_strong[which]]] = self._now.time

    def _number(self, seen: Sightings, owners: np.ndarray, is_clear: np.ndarray) -> None:
        """Gives the next numbers to the tracks whose trial is over."""
        every, which = self.tracks, np.flatnonzero(owners >= 0)
        rows = owners[which]
        has_passed = (is_clear & (seen.confidence >= 1))[which] | is_proven(every)[rows]
        is_shown = every["best"][rows] >= self._shows[every["kind"][rows]].astype(seen.scores.dtype)
        rows = rows[has_passed & is_shown & (every["number"][rows] == 0)]
        every["number"][rows] = self._numbers + 1 + np.arange(len(rows))
        self._numbers += len(rows)

    def _watch_edges(self) -> None:
        """Notes where objects have come into the frame, and where they have left it."""
        every, (time, step, size) = self.tracks, self._now
        mean, velocity = every["state"]["mean"], every["state"]["velocity"][:, :2]
        is_seen, travel = every["seen"] == time, mean[:, :2] - boxes.centres(every["first_box"])
        if (rows := np.flatnonzero(is_seen & ~every["has_moved"] & (np.abs(travel) > mean[:, 2:] / 2).any(1))).size:
            every["has_moved"][rows] = True
            rows = rows[every["first_step"][rows] > 0]
            share = _UNSEEN_STEPS * every["first_step"][rows] / (time - every["born"][rows])
            every["came_from"][rows] = edges.way_out(every["first_box"][rows], -travel[rows] * share[:, None], size)

        has_left = ~np.isnan(every["left_at"][:, 0])
        if has_left.any():  # until one turns back, what is still found of it at the edge changes nothing
            is_back = ((every["left_at"] - boxes.feet(every["box"])) * velocity).sum(1) < 0
            every["left_at"][is_seen & (is_back | ~edges.is_near(every["box"], size))] = np.nan
        if (rows := np.flatnonzero(~is_seen & ~has_left & every["has_moved"])).size and step <= LONGEST_STEP_SECONDS:
            points = edges.way_out(every["box"][rows], velocity[rows] * _UNSEEN_STEPS * step, size)
            # It must have had the time to get there, by its middle or by its feet.
            ahead = np.hstack([mean[rows, :2], boxes.feet(motion.corners(mean[rows]))])
            is_out = ((ahead < 0) | (ahead > size * 2))[:, :3].any(1)
            every["left_at"][rows[is_out]] = points[is_out]


def _points(array: np.ndarray) -> list[Point | None]:
    return [None if x != x else (x, y) for x, y in array.tolist()]  # NaN alone differs from itself
