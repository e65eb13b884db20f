"""One forward pass, and the four losses of Faster R-CNN."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from model.network.detector import Detector
from model.network.rpn import propose
from model.ops.shapes import dims, take
from training.engine.targets import Targets, Truth, anchor_targets, region_targets
from training.planning.recipe import Sampling

_HUBER_BETA = 1 / 9

# (which of the step's two draws, numbers for each image) -> uniform noise [B, numbers]
Noise = Callable[[int, int], tf.Tensor]


class Losses(NamedTuple):
    """Each [B]: an image's mean over its own sampled anchors or regions."""

    rpn_objectness: tf.Tensor
    rpn_box: tf.Tensor
    head_class: tf.Tensor
    head_box: tf.Tensor


def compute_losses(
    detector: Detector,
    features: list[tf.Tensor],
    image_sizes: tf.Tensor,
    truth: Truth,
    noise: Noise,
    sampling: Sampling,
) -> Losses:
    maps = detector.neck(features)
    levels = detector.rpn(maps)

    all_anchors = tf.concat([level.anchors for level in levels], 0)
    anchors = anchor_targets(truth, all_anchors, image_sizes, noise(0, dims(all_anchors)[0]), sampling)
    logits = take(tf.concat([level.logits for level in levels], 1), anchors.index)
    deltas = take(tf.concat([level.deltas for level in levels], 1), anchors.index)
    objectness = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(anchors.labels > 0, tf.float32), logits)

    wide = replace(detector.config.rpn, candidates=sampling.candidates, proposals=sampling.proposals)
    draws = noise(1, sampling.proposals + dims(truth.boxes)[1])
    regions = region_targets(truth, propose(levels, image_sizes, wide), draws, sampling)
    output = detector.head(maps, regions.boxes)
    chosen = tf.one_hot(regions.labels, dims(output.logits)[2])  # [B, S, K + 1]
    classification = -tf.reduce_sum(chosen * tf.nn.log_softmax(output.logits), -1)

    return Losses(
        _mean(objectness, anchors),
        _box_loss(deltas, anchors),
        _mean(classification, regions),
        _box_loss(tf.reduce_sum(output.deltas * chosen[..., None], 2), regions),
    )


def _mean(values: tf.Tensor, targets: Targets) -> tf.Tensor:
    valid = tf.cast(targets.valid, tf.float32)
    return tf.reduce_sum(values * valid, 1) / tf.maximum(tf.reduce_sum(valid, 1), 1.0)


def _box_loss(deltas: tf.Tensor, targets: Targets) -> tf.Tensor:
    error = tf.abs(tf.where((targets.labels > 0)[..., None], deltas - targets.deltas, 0.0))
    huber = tf.where(error < _HUBER_BETA, 0.5 * error * error / _HUBER_BETA, error - 0.5 * _HUBER_BETA)
    return _mean(tf.reduce_sum(huber, -1), targets)
