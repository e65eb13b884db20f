"""From images to feature maps by name. Only this file knows which sources there are."""

import hashlib
from collections.abc import Collection

import numpy as np
import tensorflow as tf

from model.config import PAD_MULTIPLE, DetectorConfig
from model.network.blocks import Block, State
from model.network.dinov2 import Dinov2
from model.network.encoder import Encoder
from model.network.maps import Maps, Source, Specs
from model.network.trunks import Trunk
from model.ops.shapes import dims

SOURCES: list[type[Source]] = [Trunk, Encoder, Dinov2]  # each may read the maps of those before it

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


def map_specs(config: DetectorConfig) -> Specs:
    return {name: spec for source in SOURCES for name, spec in source.specs(config).items()}


class Backbone(Block):
    def __init__(self, config: DetectorConfig) -> None:
        super().__init__("backbone")
        self.specs, self._config = map_specs(config), config
        self.sources = [source(config) for source in SOURCES if source.specs(config)]
        self.trunk: Trunk = self.sources[0]

    def call(self, images: tf.Tensor, image_sizes: tf.Tensor) -> Maps:
        """images uint8 [B, H, W, 3] and image_sizes int32 [B, 2] -> a map for each of `specs`."""
        pixels, maps = normalised(images, image_sizes), Maps()
        for source in self.sources:
            maps = maps | source(pixels, image_sizes, maps)
        return {name: maps[name] for name in self.specs}

    def train_from(self, stride: int | None) -> None:
        """Freeze the trunk's stages finer than `stride`. For None nothing trains, so the batch norms are folded."""
        self.trunk.train_from(stride)
        if stride is None:
            self.fold()

    def pretrained(self, known: Collection[str]) -> State:
        """The published weights that are not in the trunk's file, of each source that has none among `known`."""
        new = [source for source in self.sources if source.weight_shapes().keys().isdisjoint(known)]
        return {name: value for source in new for name, value in source.pretrained().items()}

    def digests(self) -> dict[str, str]:
        """For each map, a name that changes with anything in the network that decides its values."""
        weights, digests = hashlib.sha256(), {}
        for source in self.sources:
            for value in source.state().values():
                weights.update(value.data)
            for name, spec in source.specs(self._config).items():
                digests[name] = f"{name}-{hashlib.sha256(weights.digest() + spec.settings.encode()).hexdigest()[:16]}"
        return digests


def normalised(images: tf.Tensor, image_sizes: tf.Tensor) -> tf.Tensor:
    """What lies outside an image's size becomes zero."""
    batch, height, width, _ = dims(images)
    # Whole rows at a time: broadcasting over three channels is slow on a CPU.
    rows = tf.cast(tf.range(height)[None, :, None] < image_sizes[:, :1, None], tf.float32)
    columns = tf.cast(tf.range(3 * width)[None, None] < 3 * image_sizes[:, None, 1:], tf.float32)
    pixels = tf.reshape(tf.cast(images, tf.float32), [batch, height, 3 * width]) - tf.tile(_IMAGENET_MEAN, [width])
    pixels = tf.reshape(pixels * (columns * tf.tile(1 / _IMAGENET_DEVIATION, [width])) * rows, dims(images))
    # The neck halves and doubles its maps, so sides must divide by the coarsest stride.
    return tf.pad(pixels, [[0, 0], [0, -height % PAD_MULTIPLE], [0, -width % PAD_MULTIPLE], [0, 0]])
