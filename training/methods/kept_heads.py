"""--keep-classes: the neck and heads of a parent stay in the new model as they are, beside the newly trained ones."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from model.config import KeptHeads, kept_prefix
from model.store.manifest import Description

_HEADS = ("neck.", "rpn.", "head.", "verifier.", "probe.")


def left_of(parent: Description, learnt: Collection[int]) -> dict[str, KeptHeads]:
    """The parent's heads by the prefix of their weights. Those that `learnt` leaves no class are dropped."""
    count, config, head = len(parent.classes), parent.config, parent.config.head
    every = {kept_prefix(number): heads for number, heads in enumerate(config.kept)}
    every[""] = KeptHeads(
        count, config.own_classes(count), bool(config.dinov2), head.exclusive, head.verifier, head.probe
    )
    left = {prefix: tuple(index for index in heads.detects if index not in learnt) for prefix, heads in every.items()}
    return {prefix: replace(heads, detects=left[prefix]) for prefix, heads in every.items() if left[prefix]}


def weights(parent: Description, theirs: Mapping[str, np.ndarray], learnt: Collection[int]) -> dict[str, np.ndarray]:
    """Those heads' weights, by their names in the new model."""
    return {
        kept_prefix(number) + name.removeprefix(prefix): value
        for number, prefix in enumerate(left_of(parent, learnt))
        for name, value in theirs.items()
        if name.startswith(tuple(prefix + part for part in _HEADS))
    }
