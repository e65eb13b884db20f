"""From the detections in one video's frames to results with tracks and counts."""

from collections import deque

import numpy as np

from model.config import InputSpec
from model.imaging.search import Note
from model.inference.filtering import Filter
from model.inference.prediction import Prediction
from model.store.manifest import Description
from rcnn_serve.video.camera_motion import CameraMotion
from rcnn_serve.video.counting import TrackCounter
from rcnn_serve.video.frame import Moment
from rcnn_serve.video.regions import LinesAndZones, Point
from rcnn_serve.video.sides import When
from rcnn_serve.video.sightings import WEAKEST, Kinds
from rcnn_serve.video.tracked import TrackedPrediction
from rcnn_serve.video.tracking import Followed, Tracker
from rcnn_serve.video.tracks import LONGEST_STEP_SECONDS

_TRAIL_SECONDS, _TRAIL_POINTS = 2.0, 120
_SMALL = InputSpec(512, 512)  # an image's file is decoded again for its colours, and need not be at full size
_MOST_OFFSET = 0.35  # of a side. A camera that has turned farther looks at something else
_TOO_FAST_TIMES = 3  # once or twice may be chance
_REMINDER_SECONDS = 600.0


def _starts(model: Description, wanted: Filter) -> np.ndarray:
    return np.asarray(np.minimum(wanted.thresholds(model), model.thresholds()))


def needed(model: Description, wanted: Filter) -> Filter:
    """What a follower must be given: weak boxes, and those of every class, since they vote."""
    weakest_shown = float(wanted.thresholds(model)[wanted.classes(model)].min(initial=1))
    return Filter(WEAKEST * float(_starts(model, wanted).min()), masks=wanted.masks, least_for_masks=weakest_shown)


class Follower:
    """For one video or camera. It works in the pixels of the first frame, which has `size`, whatever size follows."""

    def __init__(
        self, model: Description, wanted: Filter, regions: LinesAndZones, size: tuple[int, int], note: Note
    ) -> None:
        self._model, self._wanted, self._regions, self._size, self._note = model, wanted, regions, size, note
        classes, shows = wanted.classes(model), np.full(len(model.classes), np.inf)
        shows[classes] = wanted.thresholds(model)[classes]
        self._kinds = Kinds(model.classes, _starts(model, wanted))
        self._tracker, self._camera = Tracker(self._kinds, shows, size), CameraMotion(size)
        self._counter = TrackCounter(regions, size, model.classes, frozenset(classes))
        self._offset: Point = 0, 0  # how far the scene has moved in the picture
        self._trails: dict[int, deque[tuple[float, Point]]] = {}
        self._time: float | None = None
        self._too_fast = 0
        self._said: dict[str, float] = {}

    def follow(self, moment: Moment, result: Prediction, is_new: bool = True) -> TrackedPrediction:
        """Give it the frames in order. Unless `is_new`, the frame and its detections are those of the call before."""
        assert moment.time is not None
        zoom, shift = np.divide((result.width, result.height), self._size), (0.0, 0.0)
        if is_new:
            picture, found = moment.open(_SMALL).pixels, result.detections
            self._seen = self._kinds.sightings(
                found._replace(boxes=found.boxes / np.tile(zoom, 2)), picture, self._size
            )
            shift = self._camera.shift(picture, self._seen, self._tracker.tracks, moment.time)
        numbers, classes, is_too_fast = self._tracker.update(self._seen, moment.time, shift)
        self._move_with_the_scene(moment, shift)
        self._doubt(moment, is_too_fast)
        followed = self._tracker.followed()
        now = When(moment.number, moment.time, result.clock)
        crossings, visits = self._counter.update(followed, now, self._offset, moment.is_last)
        self._extend_trails(followed, moment.time)

        found = result.detections.select(self._seen.rows[numbers > 0])._replace(classes=classes[numbers > 0])
        shown = self._wanted.choose(found, self._model)
        untracked = np.setdiff1d(
            self._wanted.choose(result.detections, self._model), self._seen.rows[numbers > 0][shown]
        )
        numbers = numbers[numbers > 0][shown]
        return TrackedPrediction.of(
            moment,
            result.width,
            result.height,
            found.select(shown),
            self._model.classes,
            frame=result.frame,
            time=result.time,
            clock=result.clock,
            tracks=numbers,
            lines=self._counter.lines(),
            zones=self._counter.zones(),
            crossings=crossings,
            visits=visits,
            _untracked=result.detections.select(untracked),
            staying=self._counter.staying(),
            _regions=self._regions,
            _trails={number: [point for _, point in self._trails[number]] for number in numbers.tolist()},
            _view=(self._offset, (zoom[0], zoom[1])),
        )

    def _move_with_the_scene(self, moment: Moment, shift: Point) -> None:
        """Lines and zones stay on the ground that they were drawn on, for as long as it is in view."""
        self._offset = self._offset[0] + shift[0], self._offset[1] + shift[1]
        if any(abs(moved) > _MOST_OFFSET * side for moved, side in zip(self._offset, self._size, strict=True)):
            self._offset = 0, 0
            self._counter.start_afresh()
            self._trails = {}
            if self._regions:
                self._say(moment, "the camera has turned away. Lines and zones are back at their pixels; check them.")

    def _doubt(self, moment: Moment, is_too_fast: bool) -> None:
        assert moment.time is not None
        step, self._time = 0 if self._time is None else moment.time - self._time, moment.time
        self._too_fast += is_too_fast
        if step > LONGEST_STEP_SECONDS:
            text = f"frames are over {LONGEST_STEP_SECONDS:g} s apart, too far to follow what moves."
        elif self._too_fast >= _TOO_FAST_TIMES:
            text, self._too_fast = "frames are too far apart for how fast things move.", 0
        else:
            return
        self._say(moment, f"{text} Crossings between them may be missing from the counts.")

    def _say(self, moment: Moment, text: str) -> None:
        """Each thing once, and then again now and then."""
        assert moment.time is not None
        if moment.time - self._said.get(text, -np.inf) >= _REMINDER_SECONDS:
            self._said[text] = moment.time
            self._note(f"{moment.sequence}, at {moment.time:.1f} s: {text}")

    def _extend_trails(self, followed: list[Followed], time: float) -> None:
        trails, self._trails = self._trails, {}
        for each in followed:
            if each.number:
                trail = self._trails[each.number] = trails.get(each.number) or deque(maxlen=_TRAIL_POINTS)
                while trail and trail[0][0] < time - _TRAIL_SECONDS:
                    trail.popleft()
                if not each.unseen:
                    trail.append((time, (each.place[0] - self._offset[0], each.place[1] - self._offset[1])))
