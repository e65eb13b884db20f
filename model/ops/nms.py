"""Exact greedy non-maximum suppression for a whole batch."""

import tensorflow as tf

from model.ops.boxes import iou
from model.ops.shapes import dims


def survivors(boxes: tf.Tensor, valid: tf.Tensor, threshold: float, groups: tf.Tensor | None = None) -> tf.Tensor:
    """Which of boxes [B, N, 4], sorted by falling score, greedy NMS keeps: bool [B, N].

    With `groups` [B, N], only boxes of one group suppress each other.

    A box survives when no better survivor overlaps it. Applying that rule to all boxes at once settles at
    least one more rank each round, so its fixed point is the greedy result. A few rounds usually reach it.
    """
    rank = tf.range(dims(boxes)[1])
    rivals = (iou(boxes, boxes) > threshold) & (rank[:, None] < rank[None])
    if groups is not None:
        rivals &= tf.equal(groups[:, :, None], groups[:, None])
    beats = tf.cast(rivals, tf.float32)  # [B, better, worse]

    def refine(keep: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        beaten = tf.matmul(tf.cast(keep, tf.float32)[:, None], beats)[:, 0] > 0
        refined = tf.ensure_shape(valid & ~beaten, valid.shape)
        return refined, tf.reduce_any(tf.not_equal(refined, keep))

    return tf.while_loop(lambda _, changed: changed, refine, (valid, tf.constant(True)))[0]


def soft_factors(boxes: tf.Tensor, kept: tf.Tensor, groups: tf.Tensor) -> tf.Tensor:
    """Soft-NMS's Gaussian penalty (Bodla et al. 2017, sigma 0.5) from the better kept boxes of a group: [B, N]."""
    rank = tf.range(dims(boxes)[1])
    counts = kept[:, :, None] & (rank[:, None] < rank[None]) & tf.equal(groups[:, :, None], groups[:, None])
    return tf.exp(-tf.reduce_sum(tf.where(counts, tf.square(iou(boxes, boxes)), 0.0), 1) / 0.5)
