"""A model's weights during a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from training.engine.standardization import Standardization


@dataclass(frozen=True)
class Weights:
    tensors: Mapping[str, np.ndarray]  # all of the detector's, by name, as they are scored and stored
    standardization: Standardization = field(default_factory=Standardization)  # how the steps see the maps

    def updated(self, tensors: Mapping[str, np.ndarray]) -> "Weights":
        return replace(self, tensors={**self.tensors, **tensors})
