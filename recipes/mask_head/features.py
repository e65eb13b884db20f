"""The views that train the head, and the trunk's maps of them, in the product's own cache and from its int8 trunk."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from model.network.backbone import Backbone
from model.presets import DEFAULT
from recipes.default_model.features import frozen_state
from training.console import Bar
from training.datasets.records import Sample
from training.engine.caching import open_cache
from training.inputs.cache import FeatureCache
from training.inputs.examples import Example, all_views


def views(samples: Sequence[Sample], count: int) -> list[Example]:
    """Of each photo: as it is served, then zoomed, with every other one mirrored."""
    examples = []
    for sample in samples:
        whole, random = all_views(sample, DEFAULT.input)[0], np.random.default_rng(int(sample.digest[:8], 16))
        examples += [whole, *(replace(whole, flip=n % 2 == 1).jittered(random) for n in range(1, count))]
    return examples


def cached(examples: Sequence[Example], typical: Sequence[Sample], data: Path, work: Path) -> FeatureCache:
    """With these views in it. The trunk is calibrated on some of `typical`."""
    frozen = Backbone(replace(DEFAULT, encoder=False, coarsest=16, masks=True))
    frozen.load(frozen_state(frozen))
    frozen.fold()
    cache = open_cache(work / "features", data, typical, DEFAULT.input, frozen, on_gpu=False)
    missing = cache.missing(examples)
    with Bar("Features", len(missing)) as bar:
        cache.fill(missing, bar.advance)
    return cache
