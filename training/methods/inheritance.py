"""What a new model takes over from its parent's weights."""

from collections.abc import Mapping, Sequence

import numpy as np

from model import labels
from model.config import RpnConfig
from model.network.blocks import State


def inherit(
    fresh: State,
    parent: Mapping[str, np.ndarray],
    classes: Sequence[str],
    parents_classes: Sequence[str],
    cautious: bool = False,
) -> State:
    """Every parent tensor that fits. The class layers keep the background and the classes whose names match.

    With `cautious`, a new class starts as a faint copy of the background, so it takes nothing from an old class.
    """
    matches = labels.match(classes, parents_classes)
    ours, theirs = np.array([(0, 0)] + [(n, k + 1) for n, k in enumerate(matches, 1) if k is not None]).T
    new = [n for n, k in enumerate(matches, 1) if k is None]
    per_class = ("head.classifier.", *(["head.regression."] if len(fresh["head.regression.bias"]) > 4 else []))
    state = dict(fresh)
    for name in fresh.keys() & parent.keys():
        if name.startswith(per_class):
            leading = fresh[name].shape[:-1]
            by_class = fresh[name].reshape(*leading, len(classes) + 1, -1).copy()
            source = parent[name].reshape(*leading, len(parents_classes) + 1, -1)
            by_class[..., ours, :] = source[..., theirs, :]
            if cautious and name.startswith("head.classifier."):
                by_class[..., new, :] = source[..., :1, :] - (4 if name.endswith("bias") else 0)
            state[name] = by_class.reshape(fresh[name].shape)
        elif parent[name].shape == fresh[name].shape:
            state[name] = parent[name]
    return state


def move_anchors(parent: Mapping[str, np.ndarray], theirs: RpnConfig, ours: RpnConfig) -> State:
    """The RPN's last layers for other anchors. On the coarsest map, each proposes what the nearest old one did."""
    old, new = np.array(theirs.anchor_sizes[-1]), np.array(ours.anchor_sizes[-1])
    nearest = np.abs(np.log(old / new[:, None])).argmin(1)
    ratios = len(ours.anchor_ratios)
    columns = (np.arange(ratios)[:, None] * len(old) + nearest).ravel()
    growth = np.tile(old[nearest] / new, ratios)[:, None]  # a shift counts in anchor sizes, and a size in its log
    state = {}
    for part in ("kernel", "bias"):
        state[f"rpn.objectness.{part}"] = parent[f"rpn.objectness.{part}"][..., columns]
        leading = parent[f"rpn.regression.{part}"].shape[:-1]
        deltas = parent[f"rpn.regression.{part}"].reshape(*leading, -1, 4)[..., columns, :]
        deltas[..., :2] *= growth
        deltas[..., 2:] += np.log(growth) * (part == "bias")
        state[f"rpn.regression.{part}"] = deltas.reshape(*leading, -1)
    return state
