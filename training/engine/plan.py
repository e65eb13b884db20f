"""Everything that decides a run's result. A method makes it, and nothing changes it."""

from dataclasses import asdict, dataclass
from typing import Any

from model.config import DetectorConfig
from training.datasets.records import Dataset
from training.engine.recipe import Recipe
from training.inputs.batches import BatchOrder


@dataclass(frozen=True)
class Plan:
    preset: str
    config: DetectorConfig
    classes: list[str]  # the model's: the data's, and with --keep-classes the parent's before them
    recipe: Recipe
    order: BatchOrder
    steps: int
    seed: int
    start: str | None  # SHA-256 of the parent's weights, or of the trunk that the user supplied
    notes: list[str]  # each choice with its reason, for the user
    usual_steps: int = 0  # without --steps or --epochs
    migrated: bool = False  # an earlier release began the run
    kept_from: tuple[str, ...] = ()  # for each of the config's kept heads, the prefix of its weights in the parent

    def settings(self, dataset: Dataset) -> dict[str, Any]:
        """What must be equal for a run to be resumed."""
        return {
            "data": dataset.fingerprint(),
            "classes": self.classes,
            "preset": self.preset,
            "config": asdict(self.config),
            "recipe": asdict(self.recipe),
            "steps": self.steps,
            "seed": self.seed,
            "start": self.start,
            "migrated": self.migrated,
        }
