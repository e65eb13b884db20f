"""The box head, and the choice of detections from its output."""

from typing import NamedTuple

import tensorflow as tf

from model.config import DetectorConfig, HeadConfig
from model.network.blocks import Block, Conv, Dense
from model.network.rpn import Proposals
from model.ops import boxes as box_ops
from model.ops import roi_align, roi_max_pool
from model.ops.nms import soft_factors, survivors
from model.ops.shapes import dims, take, top_k

DELTA_WEIGHTS = (10.0, 10.0, 5.0, 5.0)


class HeadOutput(NamedTuple):
    logits: tf.Tensor  # [B, R, K + 1], background first
    deltas: tf.Tensor  # [B, R, K + 1, 4]


class PaddedDetections(NamedTuple):
    boxes: tf.Tensor  # [B, D, 4], by falling score, then zeros
    scores: tf.Tensor  # [B, D]
    classes: tf.Tensor  # [B, D], from 0
    valid: tf.Tensor  # [B, D]


class BoxHead(Block):
    def __init__(self, config: DetectorConfig, channels: int, strides: list[int], classes: int) -> None:
        super().__init__("head")
        self.config, self.scales = config.head, tuple(1 / stride for stride in strides)
        self.convs = [
            Conv(f"head.conv{n}", channels, channels, 3, norm=config.frozen_norms)
            for n in range(self.config.convolutions)
        ]
        widths = [channels * self.config.pool_size**2, *self.config.widths]
        self.denses = [Dense(f"head.dense{n}", widths[n], widths[n + 1]) for n in range(len(widths) - 1)]
        self.classifier = Dense("head.classifier", widths[-1], classes + 1, deviation=0.01)
        self.regression = Dense("head.regression", widths[-1], 4 * (classes + 1), deviation=0.001)

    def compile_pool(self) -> None:
        """Run the pool alone under XLA. On a CPU that makes it several times faster, but convolutions slower."""
        self.pool = tf.function(self.pool, jit_compile=True, autograph=False)  # type: ignore[method-assign]

    def pool(self, maps: list[tf.Tensor], boxes: tf.Tensor) -> tf.Tensor:
        if self.config.pool == "max":
            return roi_max_pool(maps, boxes, self.config.pool_size, self.scales)
        # The trunks pad equally on all sides, which centres a cell's receptive field on its corner.
        return roi_align(maps, boxes, self.config.pool_size, self.scales, aligned=False)

    def call(self, maps: list[tf.Tensor], boxes: tf.Tensor) -> HeadOutput:
        x = self.pool(maps[: len(self.scales)], boxes)
        batch, regions, size, _, channels = dims(x)
        x = tf.reshape(x, [batch * regions, size, size, channels])
        for conv in self.convs:
            x = tf.nn.relu(conv(x))
        x = tf.reshape(x, [batch * regions, size * size * channels])
        for dense in self.denses:
            x = tf.nn.relu(dense(x))
        columns = self.classifier.bias.shape[0]
        return HeadOutput(
            tf.reshape(tf.cast(self.classifier(x), tf.float32), [batch, regions, columns]),
            tf.reshape(tf.cast(self.regression(x), tf.float32), [batch, regions, columns, 4]),
        )


def select(output: HeadOutput, proposals: Proposals, image_sizes: tf.Tensor, config: HeadConfig) -> PaddedDetections:
    """The best (proposal, class) pairs after NMS within each class."""
    batch, regions, columns = dims(output.logits)
    classes = columns - 1
    scores = tf.where(proposals.valid[..., None], tf.nn.softmax(output.logits)[..., 1:], 0.0)
    scores, pair = top_k(tf.reshape(scores, [batch, regions * classes]), min(config.candidates, regions * classes))
    deltas = take(tf.reshape(output.deltas[:, :, 1:], [batch, regions * classes, 4]), pair)
    boxes = box_ops.clip(box_ops.decode(deltas, take(proposals.boxes, pair // classes), DELTA_WEIGHTS), image_sizes)
    labels = pair % classes
    keep = survivors(boxes, (scores > 0) & box_ops.is_at_least(boxes, 1e-2), config.nms_iou, labels)
    if config.soften:
        scores *= soft_factors(boxes, keep, labels)
    scores, index = top_k(tf.where(keep, scores, 0.0), config.detections)
    valid = scores > 0
    return PaddedDetections(
        tf.where(valid[..., None], take(boxes, index), 0.0),
        tf.where(valid, scores, 0.0),
        tf.where(valid, take(labels, index), 0),
        valid,
    )
