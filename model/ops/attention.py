"""A transformer's attention and activation, written so that other runtimes fuse them."""

import math

import tensorflow as tf

from model.ops.fusion import fusable


def attend(queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Each is [B, tokens, heads, C / heads], and so is the result. The queries are scaled already."""
    affinity = tf.matmul(tf.transpose(queries, [0, 2, 1, 3]), tf.transpose(keys, [0, 2, 3, 1]))
    shares = tf.cast(tf.nn.softmax(tf.cast(affinity, tf.float32)), values.dtype)
    mixed = tf.transpose(tf.matmul(shares, tf.transpose(values, [0, 2, 1, 3])), [0, 2, 1, 3])
    return fusable("attention", mixed, queries, keys, values)


def gelu(x: tf.Tensor) -> tf.Tensor:
    """Only in this form and order do both ONNX Runtime and LiteRT know it. LiteRT has no `erf` by itself."""
    return (x * 0.5) * (tf.math.erf(x / math.sqrt(2)) + 1)
