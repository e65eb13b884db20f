"""Marks for computations that another runtime has one operator for. `model.export.operators` replaces them."""

import tensorflow as tf


def fusable(name: str, result: tf.Tensor, *arguments: tf.Tensor) -> tf.Tensor:
    """`result`, with a note in the graph that the function `name` gives it for `arguments`. It computes nothing."""
    return tf.identity_n([result, *arguments], name=f"fusable_{name}")[0]
