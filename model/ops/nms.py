"""Exact greedy non-maximum suppression for a whole batch."""

import tensorflow as tf

from model.ops.boxes import iou
from model.ops.fusion import fusable
from model.ops.shapes import dims, take

_BLOCK = 320  # boxes that are compared among themselves at a time


def survivors(
    boxes: tf.Tensor, valid: tf.Tensor, threshold: float, groups: tf.Tensor | None = None, limit: int | None = None
) -> tf.Tensor:
    """Which of boxes [B, N, 4], sorted by falling score, greedy NMS keeps: bool [B, N].

    With `groups` [B, N], only boxes of one group suppress each other. With `limit`, only the first so many survivors
    are marked, and the work grows with those, not with the square of N.
    """
    count, labels = boxes.shape[1], tf.zeros_like(valid, tf.int32) if groups is None else groups
    if limit is None or count is None or count <= 2 * _BLOCK:
        keep = _among_all(boxes, valid, threshold, groups)
    else:
        keep = _block_by_block(boxes, valid, threshold, labels, limit)
    keep = fusable("nms", keep, boxes, valid, labels, tf.constant(threshold, tf.float32), limit or dims(boxes)[1])
    return keep if limit is None else keep & (tf.cumsum(tf.cast(keep, tf.int32), 1) <= limit)


def _block_by_block(boxes: tf.Tensor, valid: tf.Tensor, threshold: float, groups: tf.Tensor, limit: int) -> tf.Tensor:
    """Each block meets the survivors so far, then itself, until every image has `limit` of them."""
    batch, count, _ = dims(boxes)
    blocks = -(-count // _BLOCK)
    # A row is a box, its group and whether it counts. A row of zeros overlaps nothing.
    rows = tf.concat([boxes, tf.cast(groups, tf.float32)[..., None], tf.cast(valid, tf.float32)[..., None]], -1)
    rows = tf.reshape(tf.pad(rows, [[0, 0], [0, -count % _BLOCK], [0, 0]]), [batch, blocks, _BLOCK, 6])

    def unfinished(number: tf.Tensor, kept: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        return (number < blocks) & (tf.reduce_min(kept[..., 5]) < 1)

    def advance(number: tf.Tensor, kept: tf.Tensor, keep: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        block = tf.gather(rows, number, axis=1)
        rivals = (iou(kept[..., :4], block[..., :4]) > threshold) & tf.equal(kept[:, :, None, 4], block[:, None, :, 4])
        free = (block[..., 5] > 0) & (tf.reduce_max(tf.cast(rivals, tf.float32), 1) < 1)
        won = tf.cast(_among_all(block[..., :4], free, threshold, block[..., 4]), tf.float32)
        both = tf.concat([kept, block * won[..., None]], 1)
        here = tf.cast(tf.equal(tf.range(blocks), number), tf.float32)[:, None]
        results = take(both, tf.math.top_k(both[..., 5], limit)[1]), keep + here * won[:, None]
        return number + 1, tf.ensure_shape(results[0], kept.shape), tf.ensure_shape(results[1], keep.shape)

    start = tf.constant(0), tf.zeros([batch, limit, 6]), tf.zeros([batch, blocks, _BLOCK])
    return tf.reshape(tf.while_loop(unfinished, advance, start)[2], [batch, blocks * _BLOCK])[:, :count] > 0


def _among_all(boxes: tf.Tensor, valid: tf.Tensor, threshold: float, groups: tf.Tensor | None) -> tf.Tensor:
    """NMS from the overlap of every pair.

    A box survives when no better survivor overlaps it. Applying that rule to all boxes at once settles at
    least one more rank each round, so its fixed point is the greedy result. A few rounds usually reach it.
    """
    rank = tf.range(dims(boxes)[1])
    rivals = (iou(boxes, boxes) > threshold) & (rank[:, None] < rank[None])
    if groups is not None:
        rivals &= tf.equal(groups[:, :, None], groups[:, None])
    beats = tf.cast(rivals, tf.float32)  # [B, better, worse]

    def refine(keep: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        beaten = tf.matmul(tf.cast(keep, tf.float32)[:, None], beats)[:, 0] > 0
        refined = tf.ensure_shape(valid & ~beaten, valid.shape)
        return refined, tf.reduce_any(tf.not_equal(refined, keep))

    return tf.while_loop(lambda _, changed: changed, refine, (valid, tf.constant(True)))[0]


def soft_factors(boxes: tf.Tensor, kept: tf.Tensor, groups: tf.Tensor) -> tf.Tensor:
    """Soft-NMS's Gaussian penalty (Bodla et al. 2017, sigma 0.5) from the better kept boxes of a group: [B, N]."""
    rank = tf.range(dims(boxes)[1])
    counts = kept[:, :, None] & (rank[:, None] < rank[None]) & tf.equal(groups[:, :, None], groups[:, None])
    return tf.exp(-tf.reduce_sum(tf.where(counts, tf.square(iou(boxes, boxes)), 0.0), 1) / 0.5)


def outranked(boxes: tf.Tensor, kept: tf.Tensor, scores: tf.Tensor, groups: tf.Tensor, threshold: float) -> tf.Tensor:
    """Which boxes lie under a kept box of another group that has a higher score: bool [B, N]."""
    rivals = (iou(boxes, boxes) > threshold) & tf.not_equal(groups[:, :, None], groups[:, None])
    return tf.reduce_max(tf.where(rivals, tf.where(kept, scores, 0.0)[:, :, None], 0.0), 1) > scores


def voted_boxes(boxes: tf.Tensor, scores: tf.Tensor, groups: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
    """Box voting (Gidaris and Komodakis 2015), weighted as in He et al. 2019: [B, D, 4] for the indices `chosen`."""
    overlap = iou(take(boxes, chosen), boxes)
    agrees = (overlap > 0.5) & tf.equal(take(groups, chosen)[:, :, None], groups[:, None])
    weights = tf.where(agrees, scores[:, None] * tf.exp(-tf.square(1 - overlap) / 0.025), 0.0)
    weights /= tf.maximum(tf.reduce_sum(weights, 2, keepdims=True), 1e-30)
    # No matrix product: a GPU would round the coordinates to ten bits for it.
    return tf.stack([tf.reduce_sum(weights * side[:, None], 2) for side in tf.unstack(boxes, 4, axis=2)], 2)
