"""Helpers for code that must run with both known and open dimensions."""

from typing import TypeAlias

import tensorflow as tf

Size: TypeAlias = int | tf.Tensor


def dims(tensor: tf.Tensor) -> list[Size]:
    """Each dimension as a Python int where it is known, and as a scalar tensor where it is open."""
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape)]


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Pick each image's own rows: values [B, N, ...], indices [B, M] -> [B, M, ...]."""
    return tf.gather(values, indices, axis=1, batch_dims=1)


def top_k(scores: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The k best of scores [B, N] and their indices, earlier first on ties. Past N come -inf and any valid index."""
    count = dims(scores)[1]
    if not isinstance(count, int) or count < k:
        scores = tf.pad(scores, [[0, 0], [0, k]], constant_values=float("-inf"))
    values, indices = tf.math.top_k(scores, k)
    return values, tf.minimum(indices, count - 1)


def depth_to_space(x: tf.Tensor) -> tf.Tensor:
    """[B, H, W, 4 * C] -> [B, 2 * H, 2 * W, C]. ONNX's own operator would move the channels first, and back."""
    batch, height, width, channels = dims(x)
    halves = tf.transpose(tf.reshape(x, [batch * height, width, 2, channels // 2]), [0, 2, 1, 3])
    return tf.reshape(halves, [batch, 2 * height, 2 * width, channels // 4])


def space_to_depth(x: tf.Tensor) -> tf.Tensor:
    """The way back."""
    batch, height, width, channels = dims(x)
    halves = tf.transpose(tf.reshape(x, [batch * height // 2, 2, width // 2, 2 * channels]), [0, 2, 1, 3])
    return tf.reshape(halves, [batch, height // 2, width // 2, 4 * channels])
