"""One forward pass, and the four losses of Faster R-CNN as Ren et al. and torchvision have them."""

from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf

from model.network.box_head import HeadOutput
from model.network.detector import Heads
from model.network.maps import Maps
from model.network.rpn import propose
from model.ops.shapes import dims, take
from training.engine.recipe import Recipe
from training.engine.step import Losses, Noise
from training.inputs.pipeline import Truth
from training.methods.classic.targets import Targets, anchor_targets, region_targets

_HUBER_BETA = 1 / 9


def classic_losses(
    heads: Heads, maps: Maps, image_sizes: tf.Tensor, truth: Truth, noise: Noise, recipe: Recipe
) -> Losses:
    """Each [B]: an image's mean over its own sampled anchors or regions."""
    neck, sampling = heads.neck(maps), recipe.sampling
    levels = heads.rpn(neck.levels)

    all_anchors = tf.concat([level.anchors for level in levels], 0)
    anchors = anchor_targets(truth, all_anchors, image_sizes, noise(0, dims(all_anchors)[0]), sampling)
    logits = take(tf.concat([level.logits for level in levels], 1), anchors.index)
    deltas = take(tf.concat([level.deltas for level in levels], 1), anchors.index)
    objectness = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(anchors.labels > 0, tf.float32), logits)

    wide = replace(heads.config.rpn, candidates=sampling.candidates, proposals=sampling.proposals)
    draws = noise(1, sampling.proposals + dims(truth.boxes)[1])
    regions = region_targets(truth, propose(levels, image_sizes, wide), draws, sampling)
    output = heads.box_head(neck, regions.boxes)
    return {
        "rpn_objectness": _mean(objectness, anchors),
        "rpn_box": _box_loss(deltas, anchors),
        "head_class": _mean(class_loss(output.logits, regions.labels, recipe.only_classes), regions),
        "head_box": _head_box_loss(output, regions),
    }


def class_loss(logits: tf.Tensor, labels: tf.Tensor, only_classes: Sequence[int]) -> tf.Tensor:
    """Cross-entropy [B, S]. Classes outside `only_classes` are unlabelled, so background may be one of them."""
    columns = logits.shape[2]
    logs = tf.nn.log_softmax(logits)
    loss = -tf.reduce_sum(tf.one_hot(labels, columns) * logs, -1)
    if not only_classes:
        return loss
    labelled = tf.constant([-1e9 * (column in only_classes) for column in range(columns)])
    return tf.where(labels > 0, loss, -tf.reduce_logsumexp(logs + labelled, -1))


def _head_box_loss(output: HeadOutput, regions: Targets) -> tf.Tensor:
    own_class = tf.one_hot(regions.labels, output.deltas.shape[2])[..., None]
    return _box_loss(tf.reduce_sum(output.deltas * own_class, 2), regions)


def _mean(values: tf.Tensor, targets: Targets) -> tf.Tensor:
    valid = tf.cast(targets.valid, tf.float32)
    return tf.reduce_sum(values * valid, 1) / tf.maximum(tf.reduce_sum(valid, 1), 1.0)


def _box_loss(deltas: tf.Tensor, targets: Targets) -> tf.Tensor:
    error = tf.abs(tf.where((targets.labels > 0)[..., None], deltas - targets.deltas, 0.0))
    huber = tf.where(error < _HUBER_BETA, 0.5 * error * error / _HUBER_BETA, error - 0.5 * _HUBER_BETA)
    return _mean(tf.reduce_sum(huber, -1), targets)
