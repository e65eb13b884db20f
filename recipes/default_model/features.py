"""The frozen trunk's and encoder's maps, in the product's own cache and from its int8 trunk."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model import pretrained
from model.config import DetectorConfig
from model.network.backbone import Backbone
from model.network.blocks import Block
from model.presets import DEFAULT, DETR_TRUNK
from recipes.default_model.photos import Photos
from training.console import Bar
from training.inputs.cache import FeatureCache
from training.inputs.examples import Example, calibration_feeds
from training.inputs.extractors import Extractors


def frozen_state(network: Block) -> dict[str, np.ndarray]:
    return pretrained.trunk_state(pretrained.fetch(DETR_TRUNK), DETR_TRUNK.prefix, network.weight_shapes())


def cached(
    examples: Sequence[Example], photos: Photos, data: Path, work: Path, on_cpu: bool, config: DetectorConfig = DEFAULT
) -> FeatureCache:
    """The cache that the training reads too, with these views in it."""
    frozen = Backbone(config)
    frozen.load(frozen_state(frozen) | frozen.pretrained(known=()))
    frozen.fold()
    extract = Extractors(frozen, lambda: calibration_feeds(data, photos.train["coco80"], DEFAULT.input, 32), on_cpu)
    cache = FeatureCache(work / "features", data, DEFAULT.input, frozen.specs, frozen.digests(), extract)
    missing = cache.missing(examples)
    with Bar("Features", len(missing)) as bar:
        cache.fill(missing, bar.advance)
    return cache
