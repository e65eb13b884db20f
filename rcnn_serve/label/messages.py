"""What the page's process and the learner's tell each other, pickled, through the learner's standard streams."""

from pathlib import Path
from typing import NamedTuple

from model.imaging.detections import LabelledBox
from training.datasets.records import Label


class Start(NamedTuple):
    root: Path
    names: list[str]  # of all photos, shuffled


class Change(NamedTuple):
    classes: list[str]
    labels: dict[str, list[Label] | None]  # of the photos that changed; None for one that is no longer confirmed
    opened: str | None = None  # the photo that the user is looking at


class Suggestions(NamedTuple):
    name: str
    boxes: list[LabelledBox]


class Coming(NamedTuple):
    """The photos most worth labelling next."""

    names: list[str]


class Activity(NamedTuple):
    state: str  # starting, learning, ready, paused or stopped
    learnt: int = 0  # photos
    problem: str = ""


Report = Suggestions | Coming | Activity
