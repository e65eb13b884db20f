"""Which of an image's detections a caller wants."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model import labels
from model.errors import UserError
from model.imaging.detections import Detections
from model.store.manifest import Description


class UnknownLabelError(UserError):
    pass


@dataclass(frozen=True)
class Filter:
    threshold: float | None = None  # None: each class's recommended one
    max_detections: int | None = None
    labels: Sequence[str] = ()  # each a class name, or several with commas between

    def classes(self, model: Description) -> list[int]:
        known = model.classes
        names = [n for text in self.labels for n in ([text] if text in known else map(str.strip, text.split(","))) if n]
        found = {name: labels.find(name, known) for name in names}
        if unknown := [name for name, index in found.items() if index is None]:
            raise UnknownLabelError(f"labels: this model has no class {unknown[0]!r}. It has: {', '.join(known)}.")
        return [index for index in found.values() if index is not None] or list(range(len(known)))

    def apply(self, found: Detections, model: Description) -> Detections:
        threshold = np.array(model.thresholds())[found.classes] if self.threshold is None else self.threshold
        wanted = found.scores >= threshold
        if self.labels:
            wanted &= np.isin(found.classes, self.classes(model))
        return found.select(np.flatnonzero(wanted)[: self.max_detections])
