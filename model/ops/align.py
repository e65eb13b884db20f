"""RoI align (He et al. 2017)."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from model.ops import pyramid
from model.ops.shapes import dims

Tap = tuple[tf.Tensor, tf.Tensor]  # which cell to read, and its weight

_SMALL_MAP = 10_000  # cells: up to here, two matrix products find the gradient sooner than scattering it does


@tf.autograph.experimental.do_not_convert
def roi_align(
    features: tf.Tensor | Sequence[tf.Tensor],
    boxes: tf.Tensor,
    output_size: int = 7,
    spatial_scale: float | Sequence[float] = 1 / 16,
    sampling_ratio: int = 2,
    aligned: bool = True,
) -> tf.Tensor:
    """Average bilinear samples in each bin of each box, as `torchvision.ops.roi_align` does.

    Args:
        features: [B, H, W, C], or a list of such maps, finest first. A box is pooled from the map that suits its size.
        boxes: [B, R, 4] as (xmin, ymin, xmax, ymax) in image pixels. They receive no gradient.
        output_size: bins along each side.
        spatial_scale: cells per image pixel; one for each map.
        sampling_ratio: samples along each side of a bin. Those more than a cell outside the map count as zero.
        aligned: whether a cell's value lies at its centre, not at its corner.

    Returns:
        [B, R, output_size, output_size, C]
    """
    if not isinstance(sampling_ratio, int) or sampling_ratio < 1:
        raise ValueError(
            f"sampling_ratio must be 1 or more, not {sampling_ratio!r}: "
            "an adaptive count would make shapes depend on the boxes."
        )
    levels = pyramid.assign(features, boxes, output_size, spatial_scale)
    xmin, ymin, xmax, ymax = tf.split(levels.boxes - (0.5 if aligned else 0.0), 4, axis=-1)
    rows = _taps(ymin, ymax, levels.sides(1), output_size, sampling_ratio, aligned)
    columns = _taps(xmin, xmax, levels.sides(2), output_size, sampling_ratio, aligned)
    origin, row_length = levels.locate(levels.maps)

    def taps() -> Iterator[Tap]:
        for (y, y_weight), (x, x_weight) in itertools.product(rows, columns):
            cell = (origin + y * row_length)[..., None] + x[:, :, None]  # [B, R, P, P]
            yield cell, tf.cast(y_weight[..., None] * x_weight[:, :, None], levels.maps[0].dtype)[..., None]

    @tf.custom_gradient
    def pool(cells: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            _, height, width, _ = levels.maps[0].shape
            if len(levels.maps) == 1 and height and width and height * width <= _SMALL_MAP:
                return pyramid.flatten([_spread(upstream, rows, columns, height, width)])
            # The automatic gradient would first join every tap's copy of `upstream` into one huge tensor.
            return tf.add_n([tf.math.unsorted_segment_sum(upstream * w, cell, dims(cells)[0]) for cell, w in taps()])

        first, *others = (tf.gather(cells, cell) * weight for cell, weight in taps())
        return sum(others, first), gradient

    return pool(pyramid.flatten(levels.maps))


def _spread(upstream: tf.Tensor, rows: list[Tap], columns: list[Tap], height: int, width: int) -> tf.Tensor:
    """The gradient [B, H, W, C] of one map. Sampling is linear along each axis, so each axis is one matrix."""
    batch, regions, size, _, channels = dims(upstream)
    down, across = (  # [B, R, P, H] and [B, R, P, W]
        tf.cast(sum(tf.one_hot(cell, side, dtype=w.dtype) * w[..., None] for cell, w in taps), upstream.dtype)
        for taps, side in ((rows, height), (columns, width))
    )
    strips = tf.matmul(tf.repeat(across[:, :, None], size, 2), upstream, transpose_a=True)  # [B, R, P, W, C]
    strips = tf.reshape(strips, [batch, regions * size, width * channels])
    total = tf.matmul(tf.reshape(down, [batch, regions * size, height]), strips, transpose_a=True)
    return tf.reshape(total, [batch, height, width, channels])


def _taps(start: tf.Tensor, end: tf.Tensor, side: tf.Tensor, bins: int, samples: int, aligned: bool) -> list[Tap]:
    """Along one axis, the two cells around each sample of each bin: 2 * samples taps of [B, R, P]."""
    step = (end - start if aligned else tf.maximum(end - start, 1.0)) / bins
    last = tf.cast(side - 1, start.dtype)
    taps = []
    for sample in range(samples):
        position = start + step * tf.constant([index + (sample + 0.5) / samples for index in range(bins)], start.dtype)
        inside = (position >= -1) & (position <= last + 1)
        position = tf.where(inside, tf.minimum(tf.nn.relu(position), last), tf.zeros_like(position))
        low = tf.floor(position)
        share = tf.cast(inside, start.dtype) / samples
        cell = tf.cast(low, tf.int32)
        taps += [(cell, (low + 1 - position) * share), (tf.minimum(cell + 1, side - 1), (position - low) * share)]
    return taps
