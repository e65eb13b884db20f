"""The mean of a small map over each box."""

import tensorflow as tf

from model.ops.shapes import dims


def box_means(features: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """features [B, H, W, C] and boxes [B, R, 4] in cells -> [B, R, C]. Cells count by the area covered."""
    batch, height, width, channels = dims(features)
    xmin, ymin, xmax, ymax = tf.split(tf.stop_gradient(boxes), 4, axis=-1)

    def shares(start: tf.Tensor, end: tf.Tensor, cells: tf.Tensor) -> tf.Tensor:
        edges = tf.cast(tf.range(cells), tf.float32)
        covered = tf.nn.relu(tf.minimum(end, edges + 1) - tf.maximum(start, edges))
        return covered / tf.maximum(tf.reduce_sum(covered, -1, keepdims=True), 1e-6)

    weights = shares(ymin, ymax, height)[..., None] * shares(xmin, xmax, width)[:, :, None]
    weights = tf.reshape(tf.cast(weights, features.dtype), [batch, dims(boxes)[1], height * width])
    return tf.matmul(weights, tf.reshape(features, [batch, height * width, channels]))
