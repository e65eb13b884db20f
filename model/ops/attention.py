"""Multi-head attention (Vaswani et al. 2017)."""

import tensorflow as tf

from model.ops.fusion import fusable


def attend(queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Each is [B, tokens, heads, C / heads], and so is the result. The queries are scaled already."""
    affinity = tf.matmul(tf.transpose(queries, [0, 2, 1, 3]), tf.transpose(keys, [0, 2, 3, 1]))
    shares = tf.cast(tf.nn.softmax(tf.cast(affinity, tf.float32)), values.dtype)
    mixed = tf.transpose(tf.matmul(shares, tf.transpose(values, [0, 2, 1, 3])), [0, 2, 1, 3])
    return fusable("attention", mixed, queries, keys, values)
