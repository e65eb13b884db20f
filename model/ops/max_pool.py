"""Exact RoI max pooling (Girshick 2015) by a range-maximum table.

The table holds the maximum of every window whose sides are powers of two. Any bin is the union of four
such windows, one in each corner, so the whole pool is four gathers whatever the boxes are.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from model.ops import pyramid
from model.ops.shapes import Size, dims

_WINDOWS = [2**power for power in range(15)]  # two of the longest span a map 32,768 cells wide
_FAR = float(2**22)  # coordinates are cut here, so that bin edges fit in 32 bits

# A table entry: (maximum,) going forward, and (maximum, the cell that holds it) going back.
Entry = tuple[tf.Tensor, ...]


class _Bins(NamedTuple):
    """The bins of every box along one axis."""

    first: tf.Tensor  # [B, R, P]
    length: tf.Tensor  # [B, R, P], zero for a bin outside the map
    side: tf.Tensor  # [B, R, 1], of the box's map


@tf.autograph.experimental.do_not_convert
def roi_max_pool(
    features: tf.Tensor | Sequence[tf.Tensor],
    boxes: tf.Tensor,
    output_size: int = 7,
    spatial_scale: float | Sequence[float] = 1 / 16,
) -> tf.Tensor:
    """Take the maximum in each bin of each box, with the rounding of `torchvision.ops.roi_pool`.

    A bin outside the map gives zero. A bin's gradient goes to its first maximum in row order.

    Args:
        features: [B, H, W, C], or a list of such maps, finest first. A box is pooled from the map that suits its size.
        boxes: [B, R, 4] as (xmin, ymin, xmax, ymax) in image pixels. They receive no gradient.
        output_size: bins along each side.
        spatial_scale: cells per image pixel; one for each map.

    Returns:
        [B, R, output_size, output_size, C]
    """
    levels = pyramid.assign(features, boxes, output_size, spatial_scale)
    xmin, ymin, xmax, ymax = map(_round, tf.split(levels.boxes, 4, axis=-1))
    rows = _split(ymin, ymax, levels.sides(1), output_size)
    columns = _split(xmin, xmax, levels.sides(2), output_size)
    filled = ((rows.length > 0)[..., None] & (columns.length > 0)[:, :, None])[..., None]  # [B, R, P, P, 1]

    def usual(side: Size) -> Size:
        """The longest bin of a box inside the map. Only larger boxes need the full, costlier table."""
        return (side + output_size) // output_size + 1

    is_usual = tf.reduce_all((rows.length <= usual(rows.side)) & (columns.length <= usual(columns.side)))

    def search(entries: list[Entry]) -> tf.Tensor:
        def up_to(longest: Callable[[Size], Size]) -> tf.Tensor:
            found = _look_up([_table(entry, longest) for entry in entries], levels, rows, columns)[-1]
            return tf.where(filled, found, tf.zeros([], found.dtype))

        return tf.cond(is_usual, lambda: up_to(usual), lambda: up_to(lambda side: side))

    @tf.custom_gradient
    def pool(*maps: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            count, channels = dims(pyramid.flatten(maps))
            slots = pyramid.unflatten(tf.reshape(tf.range(count * channels), [count, channels]), maps)
            winners = search(list(zip(maps, slots, strict=True)))
            upstream = tf.where(filled, upstream, tf.zeros([], upstream.dtype))
            summed = tf.math.unsorted_segment_sum(
                tf.reshape(upstream, [-1]), tf.reshape(winners, [-1]), count * channels
            )
            return pyramid.unflatten(tf.reshape(summed, [count, channels]), maps)

        return search([(level,) for level in maps]), gradient

    return pool(*levels.maps)


def _round(values: tf.Tensor) -> tf.Tensor:
    """Round halves away from zero, as C does; tf.round takes them to the even neighbour."""
    size = tf.minimum(tf.abs(values), _FAR)
    whole = tf.floor(size)
    return tf.cast(tf.sign(values) * tf.where(size >= whole + 0.5, whole + 1, whole), tf.int32)


def _split(start: tf.Tensor, end: tf.Tensor, side: tf.Tensor, bins: int) -> _Bins:
    # Integers only: the graph optimiser turns x / 7 into x * (1 / 7), which moves a ceiling.
    span = tf.maximum(end - start + 1, 1)
    index = tf.range(bins)
    first = tf.minimum(tf.maximum(start + index * span // bins, 0), side)
    stop = tf.minimum(tf.maximum(start + ((index + 1) * span + bins - 1) // bins, 0), side)
    return _Bins(tf.minimum(first, side - 1), stop - first, side)


def _better(a: Entry, b: Entry) -> Entry:
    if len(a) == 1:
        return (tf.maximum(a[0], b[0]),)
    keep_a = (a[0] > b[0]) | (tf.equal(a[0], b[0]) & (a[1] < b[1]))
    return tf.maximum(a[0], b[0]), tf.where(keep_a, a[1], b[1])


def _table(entry: Entry, longest: Callable[[Size], Size]) -> Entry:
    """Append to a map the maxima of windows 2, 4, 8... cells wide, then do the same down its rows."""
    for axis in (2, 1):
        side = dims(entry[0])[axis]
        blocks = [entry]
        for half, window in itertools.pairwise(_WINDOWS):
            if isinstance(side, int):
                if window >= min(longest(side), side):
                    break
                count = side - window + 1
            else:  # with an open size, the windows that no bin needs become empty blocks
                count = tf.where(window < tf.minimum(longest(side), side), side - window + 1, 0)
            blocks.append(_better(_cut(blocks[-1], axis, 0, count), _cut(blocks[-1], axis, half, count)))
        entry = tuple(tf.concat(parts, axis) for parts in zip(*blocks, strict=True))
    return entry


def _cut(entry: Entry, axis: int, start: int, count: Size) -> Entry:
    index = (slice(None),) * axis + (slice(start, start + count),)
    return tuple(part[index] for part in entry)


def _cover(bins: _Bins) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the table holds the two windows that cover each bin along one axis: each [B, R, P]."""
    depth = tf.reduce_sum(tf.cast(bins.length[..., None] > tf.constant(_WINDOWS[1:]), tf.int32), -1)
    window = tf.gather(_WINDOWS, depth)
    # The blocks before this one hold side, side - 1, side - 3, side - 7... windows.
    start = depth * (bins.side + 1) - (window - 1) + bins.first
    return start, start + tf.maximum(bins.length - window, 0)


def _look_up(tables: list[Entry], levels: pyramid.Pyramid, rows: _Bins, columns: _Bins) -> Entry:
    origin, row_length = levels.locate([table[0] for table in tables])
    flat = [pyramid.flatten(parts) for parts in zip(*tables, strict=True)]
    corners = [
        tuple(tf.gather(part, (origin + y * row_length)[..., None] + x[:, :, None]) for part in flat)
        for y, x in itertools.product(_cover(rows), _cover(columns))
    ]
    return functools.reduce(_better, corners)
