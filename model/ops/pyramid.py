"""What both RoI pools need: checked arguments, and the map that each box is pooled from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from model.ops.shapes import Size, dims

# Lin et al. 2017, equation 1: a box 224 pixels wide belongs to the map at stride 16.
_CELLS_PER_BOX = 224 / 16


@dataclass(frozen=True)
class Pyramid:
    maps: list[tf.Tensor]  # each [B, H, W, C], finest first
    level: tf.Tensor  # [B, R], index into `maps`
    boxes: tf.Tensor  # [B, R, 4] in cells of each box's own map

    def per_box(self, values: Sequence[Size]) -> tf.Tensor:
        """Spread one integer per map over the boxes: [B, R, 1]."""
        return tf.gather(tf.stack(values), self.level)[..., None]

    def sides(self, axis: int) -> tf.Tensor:
        """The height (axis 1) or width (axis 2) of each box's map: [B, R, 1]."""
        return self.per_box([dims(level)[axis] for level in self.maps])

    def locate(self, grids: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """Where each box's image starts in `flatten(grids)`, and the length of a row there: each [B, R, 1]."""
        shapes = [dims(grid) for grid in grids]
        starts: list[Size] = [0]
        for batch, height, width, _ in shapes[:-1]:
            starts.append(starts[-1] + batch * height * width)
        width = self.per_box([shape[2] for shape in shapes])
        height = self.per_box([shape[1] for shape in shapes])
        image = tf.range(shapes[0][0])[:, None, None]
        return self.per_box(starts) + image * height * width, width


def flatten(grids: Sequence[tf.Tensor]) -> tf.Tensor:
    """All cells of all maps as the rows of one matrix, so that one gather serves every image and level."""
    return tf.concat([tf.reshape(grid, [-1, dims(grid)[3]]) for grid in grids], 0)


def unflatten(cells: tf.Tensor, like: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    shapes = [dims(grid) for grid in like]
    parts = tf.split(cells, [batch * height * width for batch, height, width, _ in shapes])
    return [tf.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]


def assign(
    features: tf.Tensor | Sequence[tf.Tensor],
    boxes: tf.Tensor,
    output_size: int,
    spatial_scale: float | Sequence[float],
) -> Pyramid:
    maps = [tf.convert_to_tensor(m) for m in (features if isinstance(features, list | tuple) else [features])]
    scales = [float(s) for s in (spatial_scale if isinstance(spatial_scale, Sequence) else [spatial_scale])]
    boxes = tf.stop_gradient(tf.cast(boxes, tf.float64 if maps[0].dtype == tf.float64 else tf.float32))
    _check(maps, boxes, output_size, scales)
    boxes = tf.ensure_shape(boxes, [None, None, 4])

    side = tf.sqrt(tf.nn.relu(boxes[..., 2] - boxes[..., 0]) * tf.nn.relu(boxes[..., 3] - boxes[..., 1]))
    level = tf.zeros_like(side, tf.int32)
    for scale in scales[1:]:
        level += tf.cast(side >= _CELLS_PER_BOX / scale * (1 - 1e-6), tf.int32)
    return Pyramid(maps, level, boxes * tf.gather(tf.constant(scales, boxes.dtype), level)[..., None])


def _check(maps: list[tf.Tensor], boxes: tf.Tensor, output_size: int, scales: list[float]) -> None:
    if not isinstance(output_size, int) or not 1 <= output_size <= 255:
        raise ValueError(f"output_size must be a whole number from 1 to 255, not {output_size!r}.")
    if len(scales) != len(maps):
        raise ValueError(f"Got {len(maps)} feature maps and {len(scales)} spatial scales. Give one scale per map.")
    if scales != sorted(scales, reverse=True) or not all(0 < scale < math.inf for scale in scales):
        raise ValueError(f"spatial_scale must be positive, and finest first in a pyramid, not {scales}.")
    if not boxes.shape.is_compatible_with([None, None, 4]):
        raise ValueError(f"boxes must have the shape [batch, boxes, 4], not {boxes.shape}.")
    for level in maps:
        if level.shape.rank != 4 or not level.dtype.is_floating:
            raise ValueError(
                f"features must be floats of shape [batch, height, width, channels], "
                f"not {level.dtype.name} {level.shape}."
            )
        if not level.shape[:1].is_compatible_with(boxes.shape[:1]):
            raise ValueError(f"features hold {level.shape[0]} images, but boxes hold {boxes.shape[0]}.")
