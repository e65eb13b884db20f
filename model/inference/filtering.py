"""Which of an image's detections a caller wants."""

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from model import labels
from model.errors import UserError
from model.imaging.detections import Detections
from model.inference.masks import MaskChoice
from model.store.manifest import Description

# For every class, or by class name, where None stands for the others. A class without one has its recommended one.
Threshold = float | Mapping[str, float] | Mapping[str | None, float] | None

_SETTING = re.compile(r"(.+?=[\d.\s]+),(?=.+=)|(.+)", re.DOTALL)  # a class's name may hold commas too


class UnknownLabelError(UserError):
    pass


@dataclass(frozen=True)
class Filter:
    threshold: Threshold = None
    max_detections: int | None = None
    labels: Sequence[str] = ()  # as typed: each a class name, or several with commas between. Blank means every class
    keeps_none: bool = False  # for a program's list of classes that turned out empty
    masks: bool = False
    least_for_masks: float = 0  # a score, for a tracker: it takes weaker detections than it shows

    def check(self, model: Description) -> None:
        """Refuses the name of a class that the model lacks, and masks if it has no head for them."""
        if self.masks:
            model.require_masks()
        self.classes(model)
        self.thresholds(model)

    def classes(self, model: Description) -> list[int]:
        known = model.classes
        names = [n for text in self.labels for n in ([text] if text in known else map(str.strip, text.split(","))) if n]
        chosen = list(dict.fromkeys(class_id(name, known, "labels: this") for name in names))
        return [] if self.keeps_none else chosen or list(range(len(known)))

    def thresholds(self, model: Description) -> np.ndarray:
        """For each class."""
        given = dict(self.threshold.items()) if isinstance(self.threshold, Mapping) else {None: self.threshold}
        others = given.pop(None, None)
        each = np.array(model.thresholds()) if others is None else np.full(len(model.classes), float(others))
        for name, value in given.items():
            each[class_id(str(name), model.classes, "threshold: this")] = value
        return each

    def mask_choice(self, model: Description) -> MaskChoice | None:
        if not self.masks:
            return None
        thresholds, classes = np.full(len(model.classes), 2.0), self.classes(model)
        thresholds[classes] = self.thresholds(model)[classes].clip(self.least_for_masks)
        return MaskChoice(thresholds.tolist(), None if self.max_detections is None else int(self.max_detections))

    def apply(self, found: Detections, model: Description) -> Detections:
        return found.select(self.choose(found, model))

    def choose(self, found: Detections, model: Description) -> np.ndarray:
        """The positions of the wanted ones."""
        # In the scores' own precision, so that a score of 0.9 passes a threshold of 0.9.
        wanted = found.scores >= self.thresholds(model).astype(found.scores.dtype)[found.classes]
        if self.labels or self.keeps_none:
            wanted &= np.isin(found.classes, self.classes(model))
        return np.flatnonzero(wanted)[: self.max_detections]


def class_id(name: str, classes: Sequence[str], subject: str = "This") -> int:
    """The position of the class that a user names. `subject` starts the message if there is none."""
    if (index := labels.find(name, classes)) is None:
        raise UnknownLabelError(f"{subject} model has no class {name!r}. It has: {', '.join(classes)}.")
    return index


def parse_threshold(texts: Iterable[str]) -> Threshold:
    """From each `0.3`, `helmet=0.6` or `helmet=0.6,vest=0.4` of a command or a URL. Of repeats, the last counts."""
    given: dict[str | None, float] = {}
    for setting in ("".join(groups) for text in texts for groups in _SETTING.findall(text) or [("",)]):
        name, is_named, number = setting.rpartition("=")
        try:
            given[name.strip() if is_named else None] = float(number)
        except ValueError:
            raise UserError(f"The threshold must be a number from 0 to 1, or CLASS=NUMBER, not {setting!r}.") from None
    return _checked_threshold(given if given.keys() - {None} else given.get(None))


def checked_filter(threshold: Threshold, max_detections: int | None, labels: Sequence[str]) -> Filter:
    if max_detections is not None and not (isinstance(max_detections, numbers.Integral) and max_detections >= 1):
        raise UserError(f"The most detections to keep must be a whole number, 1 or more, not {max_detections!r}.")
    return Filter(_checked_threshold(threshold), max_detections, labels)


def _checked_threshold(threshold: Threshold) -> Threshold:
    if threshold is None:
        return None
    given: dict[str | None, float] = dict(threshold.items()) if isinstance(threshold, Mapping) else {None: threshold}
    for name, value in given.items():
        if not isinstance(name, str | None):
            raise UserError(f"threshold: {name!r} is no class name.")
        if not (isinstance(value, numbers.Real) and 0 <= value <= 1):
            whose = "" if name is None else f" of {name!r}"
            raise UserError(f"The threshold{whose} must be a number from 0 to 1, not {value!r}.")
    return given if isinstance(threshold, Mapping) else threshold
