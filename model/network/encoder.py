"""DETR's transformer encoder (Carion et al. 2020), which lets each cell of the coarsest map see the whole image."""

import math

import numpy as np
import tensorflow as tf

from model.config import DetectorConfig
from model.network.blocks import Block, Dense, LayerNorm
from model.network.maps import Branch, Maps, MapSpec, Source, Specs
from model.network.trunks import Trunk
from model.ops.shapes import dims

WIDTH, LAYERS = 256, 6
_HEADS, _HIDDEN, _STRIDE = 8, 2048, 32
FREQUENCIES = (2 * math.pi / 10_000 ** (np.arange(WIDTH // 2) // 2 / (WIDTH // 4))).astype(np.float32)
PHASES = (np.arange(WIDTH // 2) % 2 * math.pi / 2).astype(np.float32)  # sines and cosines alternate


class _Layer(Block):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.query, self.key, self.value, self.out = (
            Dense(f"{name}.{part}_proj", WIDTH, WIDTH) for part in ("q", "k", "v", "out")
        )
        self.expand, self.shrink = Dense(f"{name}.fc1", WIDTH, _HIDDEN), Dense(f"{name}.fc2", _HIDDEN, WIDTH)
        self.norms = [LayerNorm(f"{name}.norm{n}", WIDTH) for n in (1, 2)]

    def call(self, x: tf.Tensor, positions: tf.Tensor, penalty: tf.Tensor) -> tf.Tensor:
        """x and positions [B * cells, C]. `penalty` [B, 1, 1, cells] keeps attention off the padding."""
        batch, _, _, cells = dims(penalty)

        def by_head(values: tf.Tensor, order: list[int]) -> tf.Tensor:
            return tf.transpose(tf.reshape(values, [batch, cells, _HEADS, WIDTH // _HEADS]), order)

        placed = x + positions
        queries = by_head(self.query(placed) * (WIDTH // _HEADS) ** -0.5, [0, 2, 1, 3])
        affinity = tf.cast(tf.matmul(queries, by_head(self.key(placed), [0, 2, 3, 1])), tf.float32)
        attention = tf.cast(tf.nn.softmax(affinity + penalty), self.compute_dtype)
        mixed = tf.transpose(tf.matmul(attention, by_head(self.value(x), [0, 2, 1, 3])), [0, 2, 1, 3])
        x = self.norms[0](x + tf.cast(self.out(tf.reshape(mixed, [-1, WIDTH])), tf.float32))
        return self.norms[1](x + tf.cast(self.shrink(tf.nn.relu(self.expand(x))), tf.float32))


class Encoder(Source):
    """It reads `res5`, and never trains. Its weights are in the trunk's file."""

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
        self.projection = Dense("encoder.projection", Trunk.specs(config)["res5"].channels, WIDTH)
        self.stack = [_Layer(f"encoder.layer{n}") for n in range(LAYERS)]
        self.trainable = False

    @staticmethod
    def specs(config: DetectorConfig) -> Specs:
        return {"encoder": MapSpec(WIDTH, _STRIDE, branch=Branch("encoded", hidden=True))} if config.encoder else {}

    def call(self, pixels: tf.Tensor, image_sizes: tf.Tensor, earlier: Maps) -> Maps:
        batch, height, width, channels = dims(earlier["res5"])
        filled = tf.math.ceil(tf.cast(image_sizes, tf.float32) / _STRIDE)  # [B, 2], in cells
        rows = tf.cast(tf.range(height) + 1, tf.float32)[None, :, None] / filled[:, :1, None]  # [B, H, 1]
        columns = tf.cast(tf.range(width) + 1, tf.float32)[None, None] / filled[:, None, 1:]  # [B, 1, W]
        down, across = (tf.sin(share[..., None] * FREQUENCIES + PHASES) for share in (rows, columns))
        positions = tf.concat([down + tf.zeros_like(across), across + tf.zeros_like(down)], -1)
        outside = tf.cast(tf.maximum(rows, columns) > 1.001, tf.float32)
        penalty = tf.reshape(outside * -1e9, [batch, 1, 1, height * width])

        x = tf.cast(self.projection(tf.reshape(earlier["res5"], [-1, channels])), tf.float32)
        positions = tf.reshape(positions, [-1, WIDTH])
        for layer in self.stack:
            x = layer(x, positions, penalty)
        return {"encoder": tf.reshape(x, [batch, height, width, WIDTH])}
