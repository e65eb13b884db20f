"""Tells each class from the everyday things that its training photos never showed."""

import tensorflow as tf

from model.network.blocks import Block, Dense
from model.network.maps import Maps, Specs
from model.ops.box_means import box_means
from model.ops.shapes import dims

READS, _STRIDE = "res5", 32


def describe(maps: Maps, boxes: tf.Tensor) -> tf.Tensor:
    """Boxes [B, R, 4] -> vectors of length one [B, R, C]."""
    roots = tf.sqrt(tf.nn.relu(box_means(tf.cast(maps[READS], tf.float32), boxes / _STRIDE)))
    return roots / tf.sqrt(tf.reduce_sum(roots * roots, -1, keepdims=True) + 1e-12)


class Verifier(Block):
    """A linear discriminant for each class, on the frozen trunk alone. It is fitted before the steps."""

    def __init__(self, specs: Specs, classes: int) -> None:
        super().__init__("verifier")
        self.classifier = Dense("verifier.classifier", specs[READS].channels, classes)
        self.trainable = False

    def call(self, maps: Maps, boxes: tf.Tensor) -> tf.Tensor:
        """How likely each box is more like each class than like everyday things: [B, R, K]."""
        (batch, regions, _), (channels, classes) = dims(boxes), self.classifier.kernel.shape
        logits = self.classifier(tf.reshape(describe(maps, boxes), [-1, channels]))
        return tf.reshape(tf.sigmoid(tf.cast(logits, tf.float32)), [batch, regions, classes])
