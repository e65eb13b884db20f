"""One folder being labelled: what the page's routes do."""

import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rcnn_serve.label import pictures, shapes
from rcnn_serve.label.classes import Classes
from rcnn_serve.label.errors import RefusedError
from rcnn_serve.label.guide import Guide
from rcnn_serve.label.jobs import Job
from rcnn_serve.label.notes import Notes
from rcnn_serve.label.photos import HOME, Labels, Photo, Photos, Status
from rcnn_serve.label.shapes import Shape
from training.curation import doubts
from training.curation.edits import edits

_RECENT = 20  # photos whose edits are shown


class Commands(NamedTuple):
    learn: list[str]
    train: list[str]
    audit: list[str]
    report: Path  # that `train` writes


class Session:
    """Hold `lock` around every call."""

    def __init__(self, photos: Photos, classes: Sequence[str], commands: Commands) -> None:
        self.photos, self.commands, self.lock = photos, commands, threading.RLock()
        self._notes_file = photos.path(f"{HOME}/notes.json")
        self._notes = Notes.read(self._notes_file)
        self.classes = Classes(photos, self._notes, self._save_notes)
        self.classes.finish_renaming()
        used = dict.fromkeys(label.name for photo in photos for label in photo.labels)
        self.classes.include([*classes, *(name for name in photos.listed_classes if name in used), *used])
        self.guide = Guide(photos, commands.learn)
        self.job: Job | None = None
        self._doubts = doubts.remembered(photos.root)
        self._tally: dict[str, Any] | None = None
        self._is_closed = False

    def start_learner(self) -> None:
        if not self._is_closed:
            self.guide.start(self.classes.names)

    def close(self) -> None:
        self._is_closed = True
        self.guide.pause()
        if self.job and self.job.state == "running":
            self.job.cancel()

    def state(self) -> dict[str, Any]:
        self._tally = self._tally or self._count()
        return self._tally | {
            "folder": self.photos.root.name,
            "classes": self.classes.names,
            "learner": self.guide.activity._asdict(),
            "recent": [each._asdict() for each in self._notes.recent],
            "job": self.job.to_dict() if self.job else None,
        }

    def open(self, photo: Photo) -> dict[str, Any]:
        """The photo joins the trail even if its labels cannot be read, so that the user can move past it."""
        self.guide.visit(photo)
        before = photo.status, photo.labels
        try:
            found = self.photos.read(photo)
        finally:
            self._note(photo, before, is_opened=True)
        return found._asdict() | self.outlook(photo)

    def outlook(self, photo: Photo, is_done: bool = False) -> dict[str, Any]:
        """What changes while a photo is open. `is_done` if it has just been confirmed."""
        before, after = self.guide.before(photo), (self.guide.still_to_do if is_done else self.guide.after)(photo)
        suggestions = self.guide.suggestions(photo, self.classes.names)
        return {"suggestions": suggestions, "previous": before and before.id, "next": after and after.id}

    def save(self, photo: Photo, drawn: list[Shape], revision: str, confirm: bool, offered: list[Shape]) -> Labels:
        """`offered` are the suggestions that the page showed."""
        before, size = (photo.status, photo.labels), pictures.size(self.photos.path(photo.name))
        saved = self.photos.save(photo, drawn, size, revision, confirm)
        if confirm and before[0] is not Status.CONFIRMED and (offered or drawn):
            needed = edits(shapes.boxes_of(offered), shapes.boxes_of(drawn))
            self._notes.recent = [*self._notes.recent, needed][-_RECENT:]
            self._save_notes()
        self._note(photo, before)
        return saved

    def reopen(self, photo: Photo, revision: str) -> Labels:
        before = photo.status, photo.labels
        reopened = self.photos.reopen(photo, revision)
        self._note(photo, before)
        return reopened

    def classes_changed(self, photos: Sequence[Photo] = ()) -> None:
        self._tally = None
        self.guide.tell(self.classes.names, photos)

    def open_doubts(self) -> list[dict[str, Any]]:
        """Those of the last audit that still hold, and that nobody has dismissed."""
        dismissed = set(self._notes.dismissed)
        return [
            doubt.to_dict() | {"id": doubt.id, "photo": photo.id}
            for doubt in self._doubts
            if doubt.id not in dismissed and (photo := self.photos.named(doubt.image)) and doubt.holds(photo.labels)
        ]

    def dismiss(self, doubt_id: str) -> None:
        self._notes.dismissed.append(doubt_id)
        self._save_notes()
        self._tally = None

    def run(self, kind: str, command: Sequence[str]) -> None:
        """The learner stops meanwhile, which leaves the processor and the memory to the command."""
        if self.job and self.job.state == "running":
            raise RefusedError("A training or an audit is running. Wait for it, or cancel it.")
        if not any(photo.labels for photo in self.photos if photo.status is Status.CONFIRMED):
            raise RefusedError("No confirmed photo has a box yet. Label a few first.")
        self.guide.pause()
        self.job = Job(kind, command, self._job_ended)

    def _job_ended(self) -> None:
        with self.lock:
            self._doubts, self._tally = doubts.remembered(self.photos.root), None
            self.start_learner()

    def _note(self, photo: Photo, before: object, is_opened: bool = False) -> None:
        if has_changed := (photo.status, photo.labels) != before:
            self._tally = None
            if photo.status is Status.CONFIRMED:
                self.classes.include(label.name for label in photo.labels)
        self.guide.tell(self.classes.names, [photo] if has_changed else [], photo if is_opened else None)

    def _count(self) -> dict[str, Any]:
        confirmed = [photo for photo in self.photos if photo.status is Status.CONFIRMED]
        boxes = Counter(label.name for photo in confirmed for label in photo.labels)
        counts = {"photos": len(self.photos), "confirmed": len(confirmed), "doubts": len(self.open_doubts())}
        return counts | {"boxes": [boxes[name] for name in self.classes.names]}

    def _save_notes(self) -> None:
        self._notes.write(self._notes_file)
