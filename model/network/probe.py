"""A second opinion on each box's class, read straight from the frozen maps.

The box head sees those maps through a thin neck, which loses the detail that tells similar classes apart.
"""

from typing import NamedTuple

import tensorflow as tf

from model.network.blocks import Block, Conv
from model.network.maps import Maps, Specs
from model.ops.box_means import box_means

STRIDE = 16


class ProbeOutput(NamedTuple):
    logits: tf.Tensor  # [B, R, K]
    covered: tf.Tensor  # [K]: 1 for each class that it has an opinion on


def reads(specs: Specs) -> list[str]:
    return [name for name, spec in specs.items() if spec.stride == STRIDE]


def parts(boxes: tf.Tensor) -> list[tf.Tensor]:
    """Boxes [B, R, 4] in pixels -> in cells: the boxes, and their middles, which show less of what lies around."""
    start, end = tf.split(boxes / STRIDE, 2, -1)
    margin = (end - start) / 4
    return [boxes / STRIDE, tf.concat([start + margin, end - margin], -1)]


class Probe(Block):
    """Linear in each map's mean over each of the `parts`, so it runs on the cells. It is fitted before the steps."""

    def __init__(self, specs: Specs, classes: int) -> None:
        super().__init__("probe")
        self.convs = {
            name: Conv(f"probe.map{n}.classifier", specs[name].channels, 2 * classes)
            for n, name in enumerate(reads(specs))
        }
        self.covered = self._weight("covered", (classes,), "zeros")
        self.trainable = False

    def call(self, maps: Maps, boxes: tf.Tensor) -> ProbeOutput:
        cells = tf.add_n([tf.cast(conv(maps[name]), tf.float32) for name, conv in self.convs.items()])
        whole, middle = map(box_means, tf.split(cells, 2, -1), parts(boxes))
        return ProbeOutput(whole + middle, tf.convert_to_tensor(self.covered))
