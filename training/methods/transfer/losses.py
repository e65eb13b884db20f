"""The losses of the default model and its children. Both heads learn to tell how good their boxes are."""

from dataclasses import replace

import tensorflow as tf

from model.network.box_head import DELTA_WEIGHTS, HeadOutput, refine
from model.network.detector import Heads
from model.network.maps import Maps
from model.network.rpn import Proposals, Rpn, RpnLevel, propose
from model.ops import boxes as box_ops
from model.ops.shapes import dims, take
from training.engine.recipe import Recipe
from training.engine.step import Losses, Noise
from training.inputs.pipeline import Truth
from training.methods.transfer import targets
from training.methods.transfer.mask_loss import mask_loss
from training.methods.transfer.targets import Regions

_BACKGROUND_ANCHOR = 0.1  # its weight
_LEAST_OBJECTS, _LEAST_REGIONS = 4.0, 8.0  # that a sum is divided by, so that a lone object does not count for many
_LATER_PASS = 0.7  # its weight, and its share of the regions: it reads boxes that are mostly good already


def quality_losses(
    heads: Heads, maps: Maps, image_sizes: tf.Tensor, truth: Truth, noise: Noise, recipe: Recipe
) -> Losses:
    neck, sampling, soft = heads.neck(maps), recipe.sampling, truth.soft
    assert soft is not None
    levels = heads.rpn([tf.stop_gradient(level) for level in neck.levels])
    objectness, rpn_box = rpn_losses(heads.rpn, neck.levels, levels, truth, noise, sampling.cells)

    passes, (batch, objects) = heads.config.head.passes, dims(truth.labels)
    most = max(sampling.proposals + objects, sampling.regions)
    jitter, *draws = tf.split(noise(1, 4 * objects + passes * most), [4 * objects, *[most] * passes], 1)
    wide = replace(heads.config.rpn, candidates=sampling.candidates, proposals=sampling.proposals)
    proposals = targets.with_jittered_truth(
        propose(levels, image_sizes, wide), truth, tf.reshape(jitter, [batch, objects, 4]), image_sizes
    )
    head_class = head_box = tf.zeros([batch])
    for number, draw in enumerate(draws):
        weight = _LATER_PASS if number else 1.0
        regions = targets.region_targets(truth, soft.classes, proposals, draw, round(weight * sampling.regions))
        output = heads.box_head(neck, regions.boxes)
        head_class += weight * class_loss(output.logits, regions, soft.background)
        head_box += weight * box_loss(output, regions, truth, soft.trust)
        proposals = Proposals(tf.stop_gradient(refine(output, regions.boxes, image_sizes)), regions.valid)
    losses = {"rpn_objectness": objectness, "rpn_box": rpn_box, "head_class": head_class, "head_box": head_box}
    if heads.mask_head and truth.masks:
        losses["mask"] = mask_loss(heads.mask_head(maps, truth.masks.boxes), truth.masks)
    return losses


def rpn_losses(
    rpn: Rpn, maps: list[tf.Tensor], levels: list[RpnLevel], truth: Truth, noise: Noise, count: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Anchors learn the IoU of the box that they give, under the quality focal loss (Li et al. 2020).

    Only a few cells train, so the RPN runs again on those alone, and its gradient costs no more than they do.
    """
    per_cell, grids = rpn.objectness.bias.shape[0], [dims(level)[1:3] for level in maps]
    shapes = targets.nearest_shapes(truth, tf.concat([level.anchors[:per_cell] for level in levels], 0))
    counts = [rows * columns for rows, columns in grids]
    draws, scores, overlaps = tf.split(noise(0, sum(counts)), counts, 1), [], []
    for n, (level, (rows, columns)) in enumerate(zip(levels, grids, strict=True)):
        own = shapes[..., n * per_cell : (n + 1) * per_cell]
        stride = rpn.stride << n
        cells = targets.cell_targets(truth, own, level, (rows, columns), stride, draws[n], count)
        logits, deltas = rpn.at(maps[n], cells.index)
        anchors = tf.gather(tf.reshape(level.anchors, [-1, 4 * per_cell]), cells.index)
        boxes = box_ops.decode(deltas, tf.reshape(anchors, dims(deltas)))
        overlap, generalized = box_ops.paired_iou(boxes, take(truth.boxes, cells.owner))
        positive = cells.weight > 0
        target = tf.stop_gradient(tf.where(positive, overlap, 0.0))
        background = tf.repeat(cells.valid, per_cell, 1) & ~targets.is_ignored(truth, boxes)
        weight = tf.where(positive, cells.weight, _BACKGROUND_ANCHOR * tf.cast(background, tf.float32))
        focal = tf.nn.sigmoid_cross_entropy_with_logits(target, logits) * tf.square(tf.sigmoid(logits) - target)
        scores.append(tf.reduce_sum(weight * focal, 1))
        overlaps.append(tf.reduce_sum(cells.weight * (1 - generalized), 1))
    objects = tf.maximum(tf.reduce_sum(tf.cast(truth.labels > 0, tf.float32), 1), _LEAST_OBJECTS)
    return tf.add_n(scores) / objects, tf.add_n(overlaps) / objects


def class_loss(logits: tf.Tensor, regions: Regions, background: tf.Tensor) -> tf.Tensor:
    """Cross-entropy [B]. `background` [B, K + 1] says how far each column counts as right where nothing is labelled."""
    logs = tf.nn.log_softmax(logits)
    as_object = -tf.reduce_sum(regions.classes * logs[..., 1:], -1)
    as_background = -tf.reduce_logsumexp(logs + tf.math.log(background + 1e-30)[:, None], -1)
    loss = tf.where(regions.overlap >= 0.5, as_object, as_background)
    return 1.5 * tf.reduce_mean(tf.where(regions.valid, loss, 0.0), 1)


def box_loss(output: HeadOutput, regions: Regions, truth: Truth, trust: tf.Tensor) -> tf.Tensor:
    """Boxes train on what they are scored by: their overlap, and each edge's distance. The head learns that overlap."""
    near = tf.cast(regions.valid & (regions.overlap >= 0.4), tf.float32)
    found = box_ops.decode(output.deltas[:, :, 0], regions.boxes, DELTA_WEIGHTS)
    wanted = take(truth.boxes, regions.match)
    overlap, generalized = box_ops.paired_iou(found, wanted)
    sides = tf.maximum(wanted[..., 2:] - wanted[..., :2], 4.0)
    loss = 1.5 * (1 - generalized) + 0.5 * tf.reduce_sum(tf.abs(found - wanted) / tf.concat([sides, sides], -1), -1)
    if output.iou_logits is not None:
        loss += tf.nn.sigmoid_cross_entropy_with_logits(tf.stop_gradient(overlap), output.iou_logits)
    total = tf.reduce_sum(near * take(trust, regions.match) * loss, 1)
    return total / tf.maximum(tf.reduce_sum(near, 1), _LEAST_REGIONS)
