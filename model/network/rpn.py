"""The region proposal network, and the choice of proposals from its output."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from model.config import RpnConfig
from model.network.blocks import Block, Conv
from model.ops import boxes as box_ops
from model.ops.anchors import grid_anchors
from model.ops.nms import survivors
from model.ops.shapes import dims, take, top_k


class RpnLevel(NamedTuple):
    logits: tf.Tensor  # [B, A]
    deltas: tf.Tensor  # [B, A, 4]
    anchors: tf.Tensor  # [A, 4]


class Proposals(NamedTuple):
    boxes: tf.Tensor  # [B, R, 4]
    valid: tf.Tensor  # [B, R], false for padding


class Rpn(Block):
    def __init__(self, config: RpnConfig, channels: int, stride: int) -> None:
        super().__init__("rpn")
        self.config, self.stride = config, stride
        per_cell = len(config.anchor_sizes[0]) * len(config.anchor_ratios)
        self.convs = [Conv(f"rpn.conv{n}", channels, channels, 3) for n in range(config.depth)]
        self.objectness = Conv("rpn.objectness", channels, per_cell, deviation=0.01)
        self.regression = Conv("rpn.regression", channels, 4 * per_cell, deviation=0.01)
        self.after_gather: Callable[[tf.Tensor], tf.Tensor] = tf.convert_to_tensor

    def call(self, maps: list[tf.Tensor]) -> list[RpnLevel]:
        batch, height, width, _ = dims(maps[0])
        padded = height * self.stride, width * self.stride
        levels = []
        for level, sizes in zip(maps, self.config.anchor_sizes, strict=True):
            x = level
            anchors = grid_anchors(dims(x)[1:3], padded, sizes, self.config.anchor_ratios)
            for conv in self.convs:
                x = tf.nn.relu(conv(x))
            logits = tf.reshape(tf.cast(self.objectness(x), tf.float32), [batch, -1])
            deltas = tf.reshape(tf.cast(self.regression(x), tf.float32), [batch, -1, 4])
            levels.append(RpnLevel(logits, deltas, anchors))
        return levels

    def at(self, level: tf.Tensor, cells: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """What `call` gives at some cells [B, S] of one flattened map: logits [B, S * A] and deltas [B, S * A, 4]."""
        (conv,), (batch, height, width, channels) = self.convs, dims(level)
        rows = cells[..., None] // width + tf.constant([-1, -1, -1, 0, 0, 0, 1, 1, 1])  # [B, S, 9]
        columns = cells[..., None] % width + tf.constant([-1, 0, 1] * 3)
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        index = tf.where(inside, (tf.range(batch)[:, None, None] * height + rows) * width + columns, 0)
        patches = tf.gather(tf.reshape(level, [-1, channels]), index) * tf.cast(inside, level.dtype)[..., None]
        x = tf.nn.relu(conv.on_patches(tf.reshape(self.after_gather(patches), [-1, 9 * channels])))
        logits, deltas = (tf.cast(layer.on_patches(x), tf.float32) for layer in (self.objectness, self.regression))
        return tf.reshape(logits, [batch, -1]), tf.reshape(deltas, [batch, -1, 4])


def propose(levels: list[RpnLevel], image_sizes: tf.Tensor, config: RpnConfig) -> Proposals:
    """The best boxes after NMS within each map, whatever their score. They carry no gradient."""
    candidates, scores, kept = [], [], []
    for level in levels:
        count = dims(level.anchors)[0]
        limit = min(config.candidates, count) if isinstance(count, int) else config.candidates
        logits, index = top_k(tf.stop_gradient(level.logits), limit)
        boxes = box_ops.decode(take(tf.stop_gradient(level.deltas), index), tf.gather(level.anchors, index))
        candidates.append(box_ops.clip(boxes, image_sizes))
        scores.append(logits)
        valid = (logits > float("-inf")) & box_ops.is_at_least(candidates[-1], 1e-3)
        kept.append(survivors(candidates[-1], valid, config.nms_iou, limit=config.proposals))
    best, index = top_k(tf.where(tf.concat(kept, 1), tf.concat(scores, 1), float("-inf")), config.proposals)
    valid = best > float("-inf")
    return Proposals(tf.where(valid[..., None], take(tf.concat(candidates, 1), index), 0.0), valid)
