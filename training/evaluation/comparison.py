"""Running two stored versions over the same images, and what that shows."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from model.imaging import images, views
from model.imaging.detections import Detections
from model.inference import single_image
from model.inference.agreement import Agreement, Changes
from model.inference.filtering import Filter
from model.inference.loading import load
from model.store.manifest import verify
from training.datasets.records import Sample
from training.evaluation import scores


class Contender:
    """A version, loaded as the service would load it, and what it has found so far."""

    def __init__(self, title: str, folder: Path) -> None:
        self.title, self.manifest = title, verify(folder)
        self.loaded = load(folder, self.manifest)
        self.found: list[Detections] = []  # at any score
        self._seconds: list[float] = []

    def decode(self, data: bytes) -> images.DecodedImage:
        return views.decode_for(self.manifest.config.input, data)

    def detect(self, image: images.DecodedImage) -> Detections:
        """Returns what the service would: the detections above their class's threshold."""
        began = time.perf_counter()
        self.found.append(single_image.detect(self.loaded.backend, self.manifest.config.input, image))
        self._seconds.append(time.perf_counter() - began)
        return self.served(self.found[-1])

    def score(self, samples: Sequence[Sample], classes: Sequence[str]) -> scores.Scores:
        found = [scores.relabel(each, self.manifest.classes, classes) for each in self.found]
        return scores.score(samples, found, classes).served_by(self.manifest)

    def served(self, found: Detections) -> Detections:
        return Filter().apply(found, self.manifest)

    @property
    def median_ms(self) -> float:
        return 1000 * statistics.median(self._seconds)


class Difference(NamedTuple):
    name: str
    file: Path
    old: Detections
    new: Detections
    changes: Changes

    @property
    def size(self) -> int:
        return int(self.changes.lost.sum() + self.changes.gained.sum())


@dataclass
class Comparison:
    old: Contender
    new: Contender
    agreement: Agreement = field(init=False)
    differences: list[Difference] = field(default_factory=list)  # for the images that have any

    def __post_init__(self) -> None:
        self.agreement = Agreement(self.old.manifest.classes, self.new.manifest.classes)

    def add(self, name: str, file: Path) -> None:
        """The two take turns on each image, so that a busy moment slows both."""
        data = file.read_bytes()
        first, second = self.old.decode(data), self.new.decode(data)
        old, new = self.old.detect(first), self.new.detect(second)
        difference = Difference(name, file, old, new, self.agreement.add(old, new))
        if difference.size:
            self.differences.append(difference)
