"""The shipped mask head. It reads only the trunk, so it can join any model whose trunk is the default model's."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from model import bundled, pretrained
from model.config import MASK_PREFIX, DetectorConfig

# The trunk is known by the first scales of a batch norm, which no run changes.
_NORM, _SCALES = "trunk.layer3.5.conv3.scale", (0.42574, 5.99442, 4.55567, 2.23975)


def shipped() -> dict[str, np.ndarray]:
    return {name: value.astype(np.float32) for name, value in pretrained.read_safetensors(bundled.MASK_HEAD).items()}


def best_for(state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For a detector with these weights: its own head's, or else the shipped one's if its trunk suits, or else none."""
    if own := {name: value for name, value in state.items() if name.startswith(MASK_PREFIX)}:
        return own
    suits = _NORM in state and np.allclose(state[_NORM][:4], _SCALES, rtol=1e-3)
    return shipped() if suits else {}


def added(
    config: DetectorConfig, state: Mapping[str, np.ndarray], head: Mapping[str, np.ndarray]
) -> tuple[DetectorConfig, dict[str, np.ndarray]]:
    """The detector with that head, unless it has one of its own."""
    return replace(config, masks=config.masks or bool(head)), {**head, **state}
