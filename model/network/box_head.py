"""The box head: it pools each proposal from the neck's maps, classifies it, and refines its box."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from model.config import DetectorConfig
from model.network.blocks import Block, Conv, Dense, LayerNorm
from model.network.necks import CONTEXT_STRIDE, Neck, NeckOutput
from model.ops import boxes as box_ops
from model.ops import roi_align, roi_max_pool
from model.ops.box_means import box_means
from model.ops.shapes import dims

DELTA_WEIGHTS = (10.0, 10.0, 5.0, 5.0)


class HeadOutput(NamedTuple):
    logits: tf.Tensor  # [B, R, K + 1], background first
    deltas: tf.Tensor  # [B, R, K + 1, 4], or [B, R, 1, 4] if they are class-agnostic
    iou_logits: tf.Tensor | None = None  # [B, R], of the refined box


class BoxHead(Block):
    def __init__(self, config: DetectorConfig, neck: Neck, classes: int) -> None:
        super().__init__("head")
        self.config, self.scales = config.head, tuple(1 / stride for stride in neck.strides)
        channels = neck.channels
        self.convs = [
            Conv(f"head.conv{n}", channels, channels, 3, norm=config.frozen_norms)
            for n in range(self.config.convolutions)
        ]
        widths = [channels * self.config.pool_size**2, *self.config.widths]
        self.denses = [Dense(f"head.dense{n}", widths[n], widths[n + 1]) for n in range(len(widths) - 1)]
        context, boxes = self.config.context, 1 if self.config.class_agnostic else classes + 1
        self.context_norm = LayerNorm("head.context_norm", context) if context else None
        self.context = Dense("head.context", context, widths[1]) if context else None
        self.classifier = Dense("head.classifier", widths[-1] + context, classes + 1, deviation=0.01)
        self.regression = Dense("head.regression", widths[-1], 4 * boxes, deviation=0.001)
        self.iou = Dense("head.iou", widths[-1], 1, deviation=0.01) if self.config.iou_power else None
        self.after_gather: Callable[[tf.Tensor], tf.Tensor] = tf.convert_to_tensor

    def compile_pool(self) -> None:
        """Run the pool alone under XLA. On a CPU that makes it several times faster, but convolutions slower."""
        self.pool = tf.function(self.pool, jit_compile=True, autograph=False)  # type: ignore[method-assign]

    def pool(self, maps: list[tf.Tensor], boxes: tf.Tensor) -> tf.Tensor:
        if self.config.pool == "max":
            return roi_max_pool(maps, boxes, self.config.pool_size, self.scales)
        # The trunks pad equally on all sides, which centres a cell's receptive field on its corner.
        return roi_align(maps, boxes, self.config.pool_size, self.scales, self.config.samples, aligned=False)

    def call(self, neck: NeckOutput, boxes: tf.Tensor) -> HeadOutput:
        x = self.after_gather(self.pool(neck.levels[: len(self.scales)], boxes))
        batch, regions, size, _, channels = dims(x)
        x = tf.reshape(x, [batch * regions, size, size, channels])
        for conv in self.convs:
            x = tf.nn.relu(conv(x))
        x = tf.reshape(x, [batch * regions, size * size * channels])
        x, context = self.denses[0](x), []
        if self.context and self.context_norm:
            means = tf.reshape(box_means(neck.context, boxes / CONTEXT_STRIDE), [batch * regions, self.config.context])
            context = [self._cast(self.context_norm(means))]
            x += self.context(context[0])
        x = tf.nn.relu(x)
        for dense in self.denses[1:]:
            x = tf.nn.relu(dense(x))

        def by_region(values: tf.Tensor, *shape: int) -> tf.Tensor:
            return tf.reshape(tf.cast(values, tf.float32), [batch, regions, *shape])

        return HeadOutput(
            by_region(self.classifier(tf.concat([x, *context], 1)), self.classifier.bias.shape[0]),
            by_region(self.regression(x), self.regression.bias.shape[0] // 4, 4),
            by_region(self.iou(x)) if self.iou else None,
        )


def refine(output: HeadOutput, boxes: tf.Tensor, image_sizes: tf.Tensor) -> tf.Tensor:
    """The boxes [B, R, 4] that a class-agnostic head makes of those that it read."""
    return box_ops.clip(box_ops.decode(output.deltas[:, :, 0], boxes, DELTA_WEIGHTS), image_sizes)
