"""The neck trains on centred and scaled maps, which helps the optimizer. What is scored or stored reads plain ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from model.network.blocks import State
from model.network.maps import Maps


@dataclass(frozen=True)
class Standardization:
    """By default, maps stay as they are."""

    readers: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for each map, the 1x1 layers that read it
    moments: Mapping[str, np.ndarray] = field(default_factory=dict)  # for each map [2, C]: means and deviations

    @classmethod
    def measure(
        cls, readers: Mapping[str, Sequence[str]], views: Iterable[Mapping[str, np.ndarray]]
    ) -> "Standardization":
        """From each view's maps [H, W, C]."""
        powers = [{n: np.stack([x.mean((0, 1)), np.square(x).mean((0, 1))]) for n, x in maps.items()} for maps in views]
        moments = {}
        for name in readers:
            mean, square = np.mean([view[name] for view in powers], 0)
            variance = (square - mean**2).clip(1e-12)
            # A channel that is nearly always zero is not raised to the others' strength.
            moments[name] = np.stack([mean, np.sqrt(variance + 0.5 * variance.mean())])
        return cls(readers, moments)

    def __call__(self, maps: Maps) -> Maps:
        return maps | {
            name: (tf.cast(maps[name], tf.float32) - mean) * (1 / deviation)
            for name, (mean, deviation) in self.moments.items()
        }

    def unfold(self, state: Mapping[str, np.ndarray]) -> State:
        """Weights that give from standardised maps what these give from plain ones."""
        return self._substitute(state, self.moments)

    def fold(self, state: Mapping[str, np.ndarray]) -> State:
        """The way back."""
        return self._substitute(state, {n: np.stack([-m / d, 1 / d]) for n, (m, d) in self.moments.items()})

    def _substitute(self, state: Mapping[str, np.ndarray], affines: Mapping[str, np.ndarray]) -> State:
        """For an input x that becomes `offset + factor * x`."""
        changed = dict(state)
        for name, (offset, factor) in affines.items():
            for layer in self.readers[name]:
                kernel = state[f"{layer}.kernel"]
                changed[f"{layer}.kernel"] = kernel * factor[:, None]
                changed[f"{layer}.bias"] = state[f"{layer}.bias"] + (offset[:, None] * kernel[0, 0]).sum(0)
        return changed
