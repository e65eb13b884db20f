"""The weights that a run starts from."""

from collections.abc import Mapping, Sequence

import numpy as np

from model import pretrained
from model.network.detector import Detector
from model.presets import PRESETS
from model.store.manifest import WEIGHTS
from training.console import say
from training.options import ModelOptions
from training.planning.plan import Plan

State = dict[str, np.ndarray]


def starting_state(detector: Detector, plan: Plan, choices: ModelOptions, classes: Sequence[str]) -> State:
    """The fresh `detector`'s own weights, overlaid with all that is pretrained."""
    if plan.parent and choices.init:
        kept = [name for name in classes if name in plan.parent.classes]
        say(f"Continuing from {choices.init}, which knows {len(kept)} of these {len(classes)} classes.")
        return inherit(
            detector.state(), pretrained.read_safetensors(choices.init / WEIGHTS), classes, plan.parent.classes
        )
    source = PRESETS[plan.preset].trunk
    path = choices.trunk_weights or (pretrained.fetch(source) if source else None)
    assert path is not None
    return detector.state() | pretrained.trunk_state(path, source.prefix if source else "", detector.weight_shapes())


def inherit(
    fresh: State, parent: Mapping[str, np.ndarray], classes: Sequence[str], parents_classes: Sequence[str]
) -> State:
    """Every parent tensor that fits. The class layers keep the background and the classes whose names match."""
    pairs = [(0, 0)] + [
        (n, parents_classes.index(name) + 1) for n, name in enumerate(classes, 1) if name in parents_classes
    ]
    ours, theirs = np.array(pairs).T
    state = dict(fresh)
    for name in fresh.keys() & parent.keys():
        if name.startswith(("head.classifier.", "head.regression.")):
            leading = fresh[name].shape[:-1]
            by_class = fresh[name].reshape(*leading, len(classes) + 1, -1).copy()
            by_class[..., ours, :] = parent[name].reshape(*leading, len(parents_classes) + 1, -1)[..., theirs, :]
            state[name] = by_class.reshape(fresh[name].shape)
        elif parent[name].shape == fresh[name].shape:
            state[name] = parent[name]
    return state
