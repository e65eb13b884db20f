"""Box geometry, and the coding of one box relative to another."""

import math

import tensorflow as tf

# Keeps exp() finite for an untrained head: no box grows more than 62.5 times.
_MAX_LOG_SCALE = math.log(1000 / 16)

Weights = tuple[float, float, float, float]


def area(boxes: tf.Tensor) -> tf.Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Shared area of every pair: [B, N, 4], [B, M, 4] -> [B, N, M]."""
    a = tf.unstack(first[:, :, None], 4, axis=-1)
    b = tf.unstack(second[:, None], 4, axis=-1)
    width = tf.nn.relu(tf.minimum(a[2], b[2]) - tf.maximum(a[0], b[0]))
    height = tf.nn.relu(tf.minimum(a[3], b[3]) - tf.maximum(a[1], b[1]))
    return width * height


def iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Intersection over union of every pair, [B, N, M]; zero where both boxes are empty."""
    shared = intersection(first, second)
    return shared / tf.maximum(area(first)[:, :, None] + area(second)[:, None] - shared, 1e-12)


def paired_iou(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Of each box [..., 4] with its counterpart: the IoU, and the generalized IoU (Rezatofighi et al. 2019)."""
    low, high = tf.minimum(first, second), tf.maximum(first, second)
    inner = tf.nn.relu(low[..., 2:] - high[..., :2])
    shared, hull = inner[..., 0] * inner[..., 1], area(tf.concat([low[..., :2], high[..., 2:]], -1))
    union = tf.maximum(area(first) + area(second) - shared, 1e-6)
    return shared / union, shared / union - 1 + union / tf.maximum(hull, 1e-6)


def clip(boxes: tf.Tensor, image_sizes: tf.Tensor) -> tf.Tensor:
    """Cut boxes [B, N, 4] to their images, whose sizes [B, 2] are (height, width)."""
    height, width = tf.unstack(tf.cast(image_sizes, boxes.dtype), 2, axis=-1)
    return tf.minimum(tf.nn.relu(boxes), tf.stack([width, height, width, height], -1)[:, None])


def is_at_least(boxes: tf.Tensor, side: float) -> tf.Tensor:
    return (boxes[..., 2] - boxes[..., 0] >= side) & (boxes[..., 3] - boxes[..., 1] >= side)


def _centre_and_size(boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    size = boxes[..., 2:] - boxes[..., :2]
    return boxes[..., :2] + 0.5 * size, size


def encode(boxes: tf.Tensor, references: tf.Tensor, weights: Weights = (1.0, 1.0, 1.0, 1.0)) -> tf.Tensor:
    """The deltas that `decode` turns back into `boxes`. Finite for empty boxes too, so padding can be masked."""
    centre, size = _centre_and_size(boxes)
    origin, unit = _centre_and_size(references)
    size, unit = tf.maximum(size, 1e-4), tf.maximum(unit, 1e-4)
    return tf.concat([(centre - origin) / unit, tf.math.log(size / unit)], -1) * tf.constant(weights)


def decode(deltas: tf.Tensor, references: tf.Tensor, weights: Weights = (1.0, 1.0, 1.0, 1.0)) -> tf.Tensor:
    origin, unit = _centre_and_size(references)
    deltas = deltas / tf.constant(weights)
    centre = origin + deltas[..., :2] * unit
    half = 0.5 * unit * tf.exp(tf.minimum(deltas[..., 2:], _MAX_LOG_SCALE))
    return tf.concat([centre - half, centre + half], -1)
