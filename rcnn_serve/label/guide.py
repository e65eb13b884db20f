"""Which photo comes next, and with what suggestions: all that the page has from the learner."""

import itertools
from collections.abc import Iterable, Sequence

from model import labels
from model.imaging.detections import LabelledBox
from rcnn_serve.label import shapes
from rcnn_serve.label.learner_process import LearnerProcess
from rcnn_serve.label.messages import Activity, Change, Coming, Report, Start, Suggestions
from rcnn_serve.label.photos import Photo, Photos, Status
from rcnn_serve.label.shapes import Shape
from training.curation.variety import shuffled


class Guide:
    """The trail is the confirmed photos and the drafts, and then the others in the order in which they were opened."""

    def __init__(self, photos: Photos, command: Sequence[str]) -> None:
        self._photos, self._command = photos, command
        self._shuffled = shuffled([photo.name for photo in photos])
        self._trail = [
            photo for status in (Status.CONFIRMED, Status.DRAFT) for photo in photos if photo.status is status
        ]
        self._places = {photo.name: place for place, photo in enumerate(self._trail)}
        self._coming: list[str] = []
        self._suggestions: dict[str, list[LabelledBox]] = {}
        self._learner: LearnerProcess | None = None
        self.activity = Activity("paused")

    def start(self, classes: list[str]) -> None:
        self.pause()
        self.activity = Activity("starting")
        self._learner = LearnerProcess(self._command, Start(self._photos.root, self._shuffled), self._take)
        first = self.first()
        self.tell(classes, [photo for photo in self._photos if photo.status is Status.CONFIRMED], first)

    def pause(self) -> None:
        if self._learner:
            self._learner.stop()
        self._learner, self.activity = None, self.activity._replace(state="paused")

    def tell(self, classes: list[str], changed: Iterable[Photo] = (), opened: Photo | None = None) -> None:
        if self._learner:
            taught = {photo.name: photo.labels if photo.status is Status.CONFIRMED else None for photo in changed}
            self._learner.tell(Change(list(classes), taught, opened.name if opened else None))

    def suggestions(self, photo: Photo, classes: Sequence[str]) -> list[Shape] | None:
        """None until the learner has looked at the photo. Those for a class that has since been renamed are dropped."""
        if (found := self._suggestions.get(photo.name)) is None:
            return None
        return [shapes.suggested(box) for box in found if not classes or labels.find(box.label, classes) is not None]

    def visit(self, photo: Photo) -> None:
        if photo.name not in self._places:
            self._places[photo.name] = len(self._trail)
            self._trail.append(photo)

    def first(self) -> Photo:
        return self._unconfirmed() or self._new() or self._trail[0]

    def before(self, photo: Photo) -> Photo | None:
        place = self._places.get(photo.name, len(self._trail))
        return self._trail[place - 1] if place else None

    def after(self, photo: Photo) -> Photo | None:
        """After the last new photo come those that were skipped."""
        place = self._places.get(photo.name, len(self._trail))
        if place + 1 < len(self._trail):
            return self._trail[place + 1]
        return self._new(photo) or self._unconfirmed(photo)

    def still_to_do(self, photo: Photo) -> Photo | None:
        """As `after`, but past the confirmed photos."""
        later = self._trail[self._places.get(photo.name, len(self._trail)) + 1 :]
        waiting = (each for each in later if each.status is not Status.CONFIRMED)
        return next(waiting, None) or self._new(photo) or self._unconfirmed(photo)

    def _new(self, besides: Photo | None = None) -> Photo | None:
        names = (name for name in itertools.chain(self._coming, self._shuffled) if name not in self._places)
        return next((photo for name in names if (photo := self._photos.named(name)) is not besides), None)

    def _unconfirmed(self, besides: Photo | None = None) -> Photo | None:
        return next((each for each in self._trail if each.status is not Status.CONFIRMED and each is not besides), None)

    def _take(self, report: Report) -> None:
        """In the learner's own thread, so each report is one assignment."""
        match report:
            case Suggestions(name, boxes):
                self._suggestions[name] = boxes
            case Coming(names):
                self._coming = names
            case Activity():
                self.activity = report
