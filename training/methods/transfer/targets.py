"""Which cells and regions train under the quality losses, and towards what. Nothing here carries a gradient."""

from typing import NamedTuple

import tensorflow as tf

from model.network.rpn import Proposals, RpnLevel
from model.ops import boxes as box_ops
from model.ops.shapes import dims, take, top_k
from training.inputs.examples import IGNORED
from training.inputs.pipeline import Truth

_HARD_CELLS = 48  # of each map: those with the highest scores train, beside the objects' own
_SHAPES = 2  # anchor shapes that answer for each object
_JITTER = 0.35  # the range of a true box's random shift and growth, in its own sides


class Cells(NamedTuple):
    index: tf.Tensor  # [B, S], in the flattened map
    valid: tf.Tensor  # [B, S]
    owner: tf.Tensor  # [B, S * A]: the object that each of their anchors answers for
    weight: tf.Tensor  # [B, S * A]: of those anchors, and 0 for the others


class Regions(NamedTuple):
    boxes: tf.Tensor  # [B, S, 4]
    valid: tf.Tensor  # [B, S]
    overlap: tf.Tensor  # [B, S], with the best object
    match: tf.Tensor  # [B, S], that object
    classes: tf.Tensor  # [B, S, K]: its distribution over the classes


def nearest_shapes(truth: Truth, shapes: tf.Tensor) -> tf.Tensor:
    """Of the anchors of one cell of each map [N, 4], which are most like each object: [B, G, N], 0 or 1."""
    half = (truth.boxes[..., 2:] - truth.boxes[..., :2]) / 2
    best = tf.math.top_k(box_ops.iou(tf.concat([-half, half], -1), shapes[None]), min(_SHAPES, shapes.shape[0]))[1]
    return tf.reduce_sum(tf.one_hot(best, shapes.shape[0]), 2) * tf.cast(truth.labels > 0, tf.float32)[..., None]


def cell_targets(
    truth: Truth, shapes: tf.Tensor, level: RpnLevel, grid: tuple[int, int], stride: int, noise: tf.Tensor, count: int
) -> Cells:
    """Up to `count` cells at the centres of objects, and the hardest others. `shapes` [B, G, A] are this map's."""
    (rows, columns), (batch, _, per_cell) = grid, dims(shapes)
    centre, sides = (truth.boxes[..., :2] + truth.boxes[..., 2:]) / 2, truth.boxes[..., 2:] - truth.boxes[..., :2]
    reach = tf.clip_by_value(0.3 * sides / stride, 0.75, 1.5)  # in cells
    across, down = (  # [B, G, W] and [B, G, H]. Past the last cell's corner, a centre still belongs to that cell.
        tf.cast(tf.abs(tf.range(n, dtype=tf.float32) - middle[..., None]) <= reach[..., axis, None], tf.float32)
        for axis, n in enumerate((columns, rows))
        for middle in [tf.minimum(centre[..., axis] / stride, n - 0.5)]
    )
    here = tf.reduce_max(shapes, 2, keepdims=True)
    central = tf.reshape(tf.matmul(down * here, across, transpose_a=True), [batch, rows * columns]) > 0
    objectness = tf.reduce_max(tf.reshape(level.logits, [batch, rows * columns, per_cell]), 2)
    keys, positives = top_k(tf.where(central, noise, -1.0), min(count, rows * columns))
    objectness, negatives = top_k(tf.where(central, -1e9, objectness), min(_HARD_CELLS, rows * columns))
    index, valid = tf.concat([positives, negatives], 1), tf.concat([keys >= 0, objectness > -1e9], 1)

    near = take(tf.transpose(down, [0, 2, 1]), index // columns) * take(
        tf.transpose(across, [0, 2, 1]), index % columns
    )
    near *= tf.cast(valid, tf.float32)[..., None] / (1 + box_ops.area(truth.boxes))[:, None]  # the smaller object wins
    claims = tf.reshape(near[:, :, None] * tf.transpose(shapes, [0, 2, 1])[:, None], [batch, -1, dims(shapes)[1]])
    owner = tf.argmax(claims, 2, output_type=tf.int32)
    # Small objects have fewer cells, so each counts for more. So does each of a crowd of which only some are drawn.
    own_cells = tf.maximum(tf.reduce_sum(down, 2) * tf.reduce_sum(across, 2), 1.0)
    undrawn = tf.maximum(tf.reduce_sum(tf.cast(central, tf.float32), 1, keepdims=True) / count, 1.0)
    weight = take(tf.math.rsqrt(10 * _SHAPES * own_cells), owner) * undrawn
    return Cells(index, valid, owner, tf.where(tf.reduce_max(claims, 2) > 0, weight, 0.0))


def is_ignored(truth: Truth, boxes: tf.Tensor) -> tf.Tensor:
    """Which boxes [B, N, 4] lie mostly inside an ignored region, or are much like one."""
    shared, own = box_ops.intersection(boxes, truth.boxes), box_ops.area(boxes)[..., None]
    covered = (shared > 0.5 * own) | (shared > 0.45 * (own + box_ops.area(truth.boxes)[:, None] - shared))
    return tf.reduce_any(covered & tf.equal(truth.labels, IGNORED)[:, None], 2)


def with_jittered_truth(proposals: Proposals, truth: Truth, noise: tf.Tensor, image_sizes: tf.Tensor) -> Proposals:
    """So the head has positives before the RPN finds any, and they are as rough as the RPN's. `noise` is [B, G, 4]."""
    jittered = box_ops.clip(box_ops.decode(_JITTER * (noise - 0.5), truth.boxes), image_sizes)
    return Proposals(tf.concat([proposals.boxes, jittered], 1), tf.concat([proposals.valid, truth.labels > 0], 1))


def region_targets(truth: Truth, classes: tf.Tensor, proposals: Proposals, noise: tf.Tensor, count: int) -> Regions:
    """Draw `count` of the proposals. `classes` [B, G, K] are the objects' distributions."""
    overlaps = tf.where((truth.labels > 0)[:, None], box_ops.iou(proposals.boxes, truth.boxes), 0.0)  # [B, N, G]
    overlap, match = tf.reduce_max(overlaps, 2), tf.argmax(overlaps, 2, output_type=tf.int32)
    positive = proposals.valid & (overlap >= 0.5)
    valid = positive | (proposals.valid & ~is_ignored(truth, proposals.boxes))
    # An object with many proposals gives fewer of them, and the RPN's better boxes are drawn a little more often.
    _, candidates, objects = dims(overlaps)
    peers = take(tf.reduce_sum(tf.one_hot(tf.where(positive, match, -1), objects), 1), match)
    odds = tf.where(positive, tf.minimum(6 / tf.maximum(peers, 1.0), 4.0), tf.linspace(1.5, 0.6, candidates))
    keys, index = top_k(tf.where(valid, noise[:, :candidates] ** (1 / odds), -1.0), count)
    overlap = take(overlap, index)
    # Two labels on one object share its regions.
    ties = tf.cast(take(overlaps, index) >= 0.95 * overlap[..., None], tf.float32)
    shared = tf.matmul(ties / tf.reduce_sum(ties, 2, keepdims=True), classes)
    return Regions(take(proposals.boxes, index), keys >= 0, overlap, take(match, index), shared)
