"""What every stage of a run is given."""

from dataclasses import dataclass
from functools import cached_property

from training.datasets.records import Dataset, Sample
from training.engine.cluster import Cluster
from training.options import DeviceOptions, ModelOptions, OutputOptions


@dataclass(frozen=True)
class Context:
    dataset: Dataset
    choices: ModelOptions
    output: OutputOptions
    machine: DeviceOptions
    cluster: Cluster
    started: float  # on the monotonic clock
    is_demo: bool

    @property
    def deadline(self) -> float | None:
        return None if self.choices.time_limit is None else self.started + 60 * self.choices.time_limit

    @cached_property
    def validation(self) -> list[Sample]:
        """Under a time limit, no more images than a fifth of it can score."""
        samples = self.dataset.splits.get("val") or self.dataset.splits["train"]
        if self.choices.time_limit is None or self.cluster.on_gpu:
            return samples
        most = max(50, round(40 * self.choices.time_limit))
        return samples if len(samples) <= most else sorted(samples, key=lambda sample: sample.digest)[:most]
