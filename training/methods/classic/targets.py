"""Which anchors and proposals train, and towards what. Nothing here carries a gradient."""

from typing import NamedTuple

import tensorflow as tf

from model.network.box_head import DELTA_WEIGHTS
from model.network.rpn import Proposals
from model.ops import boxes as box_ops
from model.ops.shapes import dims, take, top_k
from training.engine.recipe import Sampling
from training.inputs.examples import IGNORED
from training.inputs.pipeline import Truth


class Matches(NamedTuple):
    index: tf.Tensor  # [B, N], of the best object
    positive: tf.Tensor  # [B, N]
    negative: tf.Tensor  # [B, N]; a candidate that is neither does not train


class Targets(NamedTuple):
    index: tf.Tensor  # [B, S], of the sampled candidates
    boxes: tf.Tensor  # [B, S, 4], the sampled candidates
    labels: tf.Tensor  # [B, S], 0 for background and padding
    deltas: tf.Tensor  # [B, S, 4], meaningful where the label is a class
    valid: tf.Tensor  # [B, S], false for padding


def match(truth: Truth, candidates: tf.Tensor, low: float, high: float, rescue: bool = False) -> Matches:
    """Candidates [B or 1, N, 4] are positive from IoU `high` up, and negative below `low`.

    With `rescue`, the best candidates of each object are positive whatever their IoU.
    """
    shared = box_ops.intersection(truth.boxes, candidates)  # [B, G, N]
    own_area = box_ops.area(candidates)[:, None]
    overlap = shared / tf.maximum(box_ops.area(truth.boxes)[..., None] + own_area - shared, 1e-12)
    quality = tf.where((truth.labels > 0)[..., None], overlap, -1.0)
    best = tf.reduce_max(quality, 1)
    positive = best >= high
    if rescue:
        # The tolerance keeps rounding from breaking ties; the floor keeps padding from tying with everything.
        bar = tf.maximum(tf.reduce_max(quality, 2, keepdims=True) * (1 - 1e-6), 1e-12)
        positive |= tf.reduce_any(quality >= bar, 1)
    ignored = tf.equal(truth.labels, IGNORED)[..., None] & ((overlap >= low) | (shared > 0.5 * own_area))
    negative = (best < low) & ~positive & ~tf.reduce_any(ignored, 1)
    return Matches(tf.argmax(quality, 1, output_type=tf.int32), positive, negative)


def even_odds(matches: Matches, noise: tf.Tensor, objects: int) -> tf.Tensor:
    """Bend the noise of positives so that `sample` favours no object for having many of them.

    The largest of n uniform numbers, raised to the power n, is uniform again.
    """
    mine = tf.equal(matches.index[:, None], tf.range(objects)[:, None]) & matches.positive[:, None]  # [B, G, N]
    peers = take(tf.reduce_sum(tf.cast(mine, tf.float32), 2), matches.index)
    return tf.where(matches.positive, noise**peers, noise)


def sample(matches: Matches, noise: tf.Tensor, count: int, most_positive: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Draw up to `most_positive` positives and fill up with negatives: indices and validity, each [B, count].

    The candidates with the highest `noise` [B, N], from 0 to 1, are drawn.
    """
    positive_keys, positives = top_k(tf.where(matches.positive, noise, -1.0), most_positive)
    negative_keys, negatives = top_k(tf.where(matches.negative, noise, -1.0), count)
    keys, order = top_k(tf.concat([tf.where(positive_keys >= 0, positive_keys + 2, -1.0), negative_keys], 1), count)
    return take(tf.concat([positives, negatives], 1), order), keys >= 0


def anchor_targets(
    truth: Truth, anchors: tf.Tensor, image_sizes: tf.Tensor, noise: tf.Tensor, sampling: Sampling
) -> Targets:
    matches = match(truth, anchors[None], low=0.3, high=0.7, rescue=True)
    if sampling.inside_only:
        matches = _among(matches, tf.reduce_all(tf.equal(box_ops.clip(anchors[None], image_sizes), anchors), -1))
    if sampling.even:
        noise = even_odds(matches, noise, dims(truth.boxes)[1])
    index, valid = sample(matches, noise, sampling.anchors, sampling.anchors // 2)
    return _targets(truth, matches, index, valid, tf.gather(anchors, index), (1.0, 1.0, 1.0, 1.0))


def region_targets(truth: Truth, proposals: Proposals, noise: tf.Tensor, sampling: Sampling) -> Targets:
    """The objects themselves join the proposals, so that the head has positives before the RPN finds any."""
    candidates = tf.concat([proposals.boxes, truth.boxes], 1)
    matches = match(truth, candidates, low=0.5, high=0.5)
    matches = _among(matches, tf.concat([proposals.valid, truth.labels > 0], 1))
    most_positive = int(sampling.regions * sampling.object_share)
    noise = noise[:, : dims(candidates)[1]]
    if sampling.even:
        noise = even_odds(matches, noise, dims(truth.boxes)[1])
    index, valid = sample(matches, noise, sampling.regions, most_positive)
    return _targets(truth, matches, index, valid, take(candidates, index), DELTA_WEIGHTS)


def _among(matches: Matches, eligible: tf.Tensor) -> Matches:
    return Matches(matches.index, matches.positive & eligible, matches.negative & eligible)


def _targets(
    truth: Truth, matches: Matches, index: tf.Tensor, valid: tf.Tensor, boxes: tf.Tensor, weights: box_ops.Weights
) -> Targets:
    objects = take(matches.index, index)
    labels = tf.where(valid & take(matches.positive, index), take(truth.labels, objects), 0)
    return Targets(index, boxes, labels, box_ops.encode(take(truth.boxes, objects), boxes, weights), valid)
