"""The circumstances of a run. What decides its result is in its `Plan`."""

from dataclasses import dataclass
from functools import cached_property

from training.datasets.records import Dataset, Sample, count_boxes
from training.engine.cluster import Cluster
from training.engine.run_folder import RunFolder
from training.evaluation.thresholds import ENOUGH_BOXES
from training.options import Options


@dataclass(frozen=True)
class Context:
    dataset: Dataset
    options: Options
    cluster: Cluster
    folder: RunFolder
    started: float  # on the monotonic clock

    @property
    def deadline(self) -> float | None:
        return None if (minutes := self.options.model.time_limit) is None else self.started + 60 * minutes

    @cached_property
    def validation(self) -> list[Sample]:
        """Under a time limit, no more images than a fifth of it can score. None, if every photo trains."""
        samples, minutes = self.dataset.splits.get("val", []), self.options.model.time_limit
        if minutes is None or self.cluster.on_gpu:
            return samples
        most = max(50, round(40 * minutes))
        return samples if len(samples) <= most else sorted(samples, key=lambda sample: sample.digest)[:most]

    @property
    def has_evidence(self) -> bool:
        """Whether validation has boxes enough to choose weights and thresholds by."""
        return count_boxes(self.validation, scored_only=True).total() >= ENOUGH_BOXES
