"""Tells each class from the everyday things that its training photos never showed."""

import tensorflow as tf

from model.network.blocks import Block, Dense
from model.network.maps import Maps, Specs
from model.ops.box_means import box_means
from model.ops.shapes import dims


def reads(specs: Specs) -> str:
    """The map that knows most about what things are."""
    return "res5" if "res5" in specs else list(specs)[-1]


def describe(level: tf.Tensor, stride: int, boxes: tf.Tensor) -> tf.Tensor:
    """A map [B, H, W, C] and boxes [B, R, 4] -> vectors of length one [B, R, C]."""
    means = box_means(tf.cast(level, tf.float32), boxes / stride)
    roots = tf.sqrt(tf.nn.relu(means)) - tf.sqrt(tf.nn.relu(-means))
    return roots / tf.sqrt(tf.reduce_sum(roots * roots, -1, keepdims=True) + 1e-12)


class Verifier(Block):
    """A linear discriminant for each class, on one frozen map. It is fitted before the steps."""

    def __init__(self, specs: Specs, classes: int) -> None:
        super().__init__("verifier")
        self.reads, self.stride = reads(specs), specs[reads(specs)].stride
        self.classifier = Dense("verifier.classifier", specs[self.reads].channels, classes)
        self.trainable = False

    def call(self, maps: Maps, boxes: tf.Tensor) -> tf.Tensor:
        """How likely each box is more like each class than like everyday things: [B, R, K]."""
        (batch, regions, _), (channels, classes) = dims(boxes), self.classifier.kernel.shape
        logits = self.classifier(tf.reshape(describe(maps[self.reads], self.stride, boxes), [-1, channels]))
        return tf.reshape(tf.sigmoid(tf.cast(logits, tf.float32)), [batch, regions, classes])
