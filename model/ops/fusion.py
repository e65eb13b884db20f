"""Marks that tell a compiler or a runtime which computations to join, and which not."""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla


def fusable(name: str, result: tf.Tensor, *arguments: tf.Tensor) -> tf.Tensor:
    """`result`, with a note that the function `name` gives it for `arguments`. `model.export.operators` reads that."""
    return tf.identity_n([result, *arguments], name=f"fusable_{name}")[0]


@tf.custom_gradient
def finished(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Under XLA, `x` computed apart from what reads it. Joined with a reshape, a gather copies one number at a time."""
    return xla.optimization_barrier(x)[0], lambda upstream: upstream
