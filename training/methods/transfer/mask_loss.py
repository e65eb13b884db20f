"""The fifth loss, for labels that have outlines."""

import tensorflow as tf

from training.inputs.mask_targets import MaskTargets


def mask_loss(logits: tf.Tensor, targets: MaskTargets) -> tf.Tensor:
    """Cross-entropy and Dice's loss (Milletari et al. 2016), as each image's mean over its boxes [B]."""
    entropy = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(targets.covered, logits), [2, 3])
    found = tf.sigmoid(logits)
    shared, both = (tf.reduce_sum(each, [2, 3]) for each in (found * targets.covered, found + targets.covered))
    return tf.reduce_mean(targets.weights * (entropy + 1 - (2 * shared + 1) / (both + 1)), 1)
