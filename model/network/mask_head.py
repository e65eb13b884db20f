"""Mask R-CNN's head (He et al. 2017), as a small hourglass. It knows no classes, and outlines what is in a box."""

import tensorflow as tf

from model.config import MASK_MAPS, MASK_SIDE
from model.network.blocks import Block, Conv
from model.network.maps import Maps, Specs
from model.ops import roi_align
from model.ops.shapes import depth_to_space, dims, space_to_depth

_MARGIN = 2  # cells of the mask's grid that it sees beyond each side of a box
_SIDE = MASK_SIDE + 2 * _MARGIN
_USUAL_SIDE = 32.0  # of a box, in pixels


class _Level(Block):
    """A step down the hourglass, to half the side, and the step back up."""

    def __init__(self, side: int, outer: int, inner: int) -> None:
        super().__init__(f"mask.level{side}")
        self.down, self.up = Conv(f"{self.name}.down", 4 * outer, inner), Conv(f"{self.name}.up", inner, 4 * outer)
        self.before, self.after = (Conv(f"{self.name}.{part}", inner, inner, 3) for part in ("before", "after"))

    def descend(self, x: tf.Tensor) -> tf.Tensor:
        return _residual(self.before, tf.nn.relu(self.down(space_to_depth(x))))

    def ascend(self, x: tf.Tensor) -> tf.Tensor:
        return depth_to_space(self.up(_residual(self.after, x)))


def _residual(conv: Conv, x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(x + conv(x))


class MaskHead(Block):
    """It is the same whatever the detector's neck and stride."""

    def __init__(self, specs: Specs) -> None:
        super().__init__("mask")
        self.lateral4 = Conv(MASK_MAPS["res2"], specs["res2"].channels, 16)
        self.lateral8 = Conv(MASK_MAPS["res3"], specs["res3"].channels, 64)
        self.lateral16 = Conv(MASK_MAPS["res4"], specs["res4"].channels, 64)
        self.upsample = Conv("mask.upsample", 64, 4 * 64)
        self.coarse, self.fine = Conv("mask.coarse", 64, 48), Conv("mask.fine", 64, 4 * 16)
        self.detail, self.size = Conv("mask.detail", 4 * 16, 48), Conv("mask.size", 2, 48, deviation=0.3)
        self.places = self._weight("places", (_SIDE // 2, _SIDE // 2, 48), "zeros")  # where in the box a cell lies
        self.before, self.after = Conv("mask.before", 48, 48, 3), Conv("mask.after", 48, 48, 3)
        self.levels = [_Level(8, 48, 96), _Level(4, 96, 128)]
        self.up, self.blend = Conv("mask.up", 48, 4 * 16), Conv("mask.blend", 16, 16, 3)
        self.classifier = Conv("mask.classifier", 16, 1, deviation=0.05)

    def call(self, maps: Maps, boxes: tf.Tensor) -> tf.Tensor:
        """boxes [B, R, 4] -> logits [B, R, MASK_SIDE, MASK_SIDE], on a grid over each box."""
        coarse, fine = self._pooled(maps, boxes)
        # The same pooled values mean a sharp edge in a large box, and a blur in a small one.
        sides = tf.math.log(tf.maximum(boxes[..., 2:] - boxes[..., :2], 1.0) / _USUAL_SIDE)
        geometry = self._cast(self.places) + self.size(tf.reshape(sides, [-1, 1, 1, 2]))
        x, skips = tf.nn.relu(self.before(coarse + geometry + self.detail(space_to_depth(tf.nn.relu(fine))))), []
        for level in self.levels:
            skips.append(x)
            x = level.descend(x)
        for level in reversed(self.levels):
            x = tf.nn.relu(skips.pop() + level.ascend(x))
        x = tf.nn.relu(fine + depth_to_space(self.up(_residual(self.after, x))))
        logits = tf.reshape(self.classifier(tf.nn.relu(self.blend(x))), [*dims(boxes)[:2], _SIDE, _SIDE])
        return tf.cast(logits[:, :, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN], tf.float32)

    def _pooled(self, maps: Maps, boxes: tf.Tensor) -> list[tf.Tensor]:
        """From a map at stride 8 at half the grid's side, and from one at stride 4 at its whole: each [B * R, P, P, C].

        A cell of the trunk knows where in it an edge lies, so a 1x1 layer can tell its quarters apart.
        """
        above = depth_to_space(self.upsample(tf.nn.relu(self.lateral16(maps["res4"]))))
        x = tf.nn.relu(self.lateral8(maps["res3"]) + above)
        margin = (boxes[..., 2:] - boxes[..., :2]) * (_MARGIN / MASK_SIDE)
        wider = boxes + tf.concat([-margin, margin], -1)
        return [
            tf.reshape(roi_align(level, wider, side, 1 / stride, 1), [-1, side, side, channels])
            for level, side, stride, channels in (
                (self.coarse(x), _SIDE // 2, 8, 48),
                (depth_to_space(self.fine(x)) + self.lateral4(maps["res2"]), _SIDE, 4, 16),
            )
        ]
