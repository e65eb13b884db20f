"""Heads of a parent that stay in the new model as they are, beside the newly trained ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from model.config import Backing, KeptHeads, kept_prefix
from model.store.manifest import Description

_HEADS = ("neck.", "rpn.", "head.", "verifier.", "probe.")


def heads_of(parent: Description) -> dict[str, KeptHeads]:
    """All of them, by the prefix of their weights."""
    count, config, head = len(parent.classes), parent.config, parent.config.head
    newest = KeptHeads(count, config.own_classes(count), bool(config.dinov2), head.exclusive, head.verifier, head.probe)
    every = {kept_prefix(number): heads for number, heads in enumerate(config.kept)}
    return every | {"": replace(newest, is_default=parent.provenance.origin == "bundled")}


def left_of(parent: Description, staying: Collection[int], backs: Sequence[Backing] = ()) -> dict[str, KeptHeads]:
    """Those that answer for a class that is `staying` with its number, or that are to back a class that is learnt."""
    left = {}
    for prefix, heads in heads_of(parent).items():
        detects = tuple(index for index in heads.detects if index in staying)
        backed = (*(each for each in heads.backs if each.ours in staying), *(backs if heads.is_default else ()))
        if detects or backed:
            left[prefix] = replace(heads, detects=detects, backs=backed)
    return left


def weights(theirs: Mapping[str, np.ndarray], prefixes: Sequence[str]) -> dict[str, np.ndarray]:
    """Those heads' weights, by their names in the new model."""
    return {
        kept_prefix(number) + name.removeprefix(prefix): value
        for number, prefix in enumerate(prefixes)
        for name, value in theirs.items()
        if name.startswith(tuple(prefix + part for part in _HEADS))
    }
