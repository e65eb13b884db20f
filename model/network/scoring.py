"""From the box head's outputs to detections, step by step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from model.config import SAME_OBJECT, SECOND_GUESS, DetectorConfig, HeadConfig, KeptHeads
from model.network.box_head import DELTA_WEIGHTS, HeadOutput
from model.network.probe import ProbeOutput
from model.network.rpn import Proposals
from model.ops import boxes as box_ops
from model.ops.nms import outranked, soft_factors, survivors, voted_boxes
from model.ops.shapes import dims, take, top_k

_HEADS_SAY, _PROBES_SAY = 0.3, 0.5  # the powers of the two opinions in their product
_LEAST_SHARE = 1e-3  # so that the head alone rules no class out
_ONE_OBJECT = 0.5  # the IoU from which the boxes of different heads show one
_SURE = 0.35  # the score from which an older class takes an object from an added one


class Opinions(NamedTuple):
    """What the network makes of R proposals and K classes."""

    passes: Sequence[HeadOutput]  # the last one read the proposals
    probe: ProbeOutput | None = None
    verifier: tf.Tensor | None = None  # [B, R, K]: how likely each box is more like its class than like everyday things
    reported: np.ndarray | None = None  # [K]: 1 for the classes that these heads answer for


class PaddedDetections(NamedTuple):
    boxes: tf.Tensor  # [B, D, 4], by falling score, then zeros
    scores: tf.Tensor  # [B, D]
    classes: tf.Tensor  # [B, D], from 0


def detections(
    opinions: Opinions, proposals: Proposals, image_sizes: tf.Tensor, config: HeadConfig
) -> PaddedDetections:
    scores = tf.where(proposals.valid[..., None], class_scores(opinions, config), 0.0)
    candidates = _best_pairs(scores, opinions.passes[-1], proposals.boxes, image_sizes, config)
    boxes, scores, classes = candidates

    limit = None if config.soft_nms else config.detections  # Soft-NMS can move a later box ahead
    keep = survivors(boxes, (scores > 0) & box_ops.is_at_least(boxes, 1e-2), config.nms_iou, classes, limit)
    if config.soft_nms:
        scores *= soft_factors(boxes, keep, classes)
    if config.exclusive:
        is_second = outranked(boxes, keep, scores, classes, SAME_OBJECT)
        scores = tf.where(is_second, _second_guess(scores), scores)

    best, index = top_k(tf.where(keep, scores, 0.0), config.detections)
    found = box_ops.clip(voted_boxes(*candidates, index), image_sizes) if config.vote else take(boxes, index)
    valid = best > 0
    return PaddedDetections(
        tf.where(valid[..., None], found, 0.0), tf.where(valid, best, 0.0), tf.where(valid, take(classes, index), 0)
    )


def class_scores(opinions: Opinions, config: HeadConfig) -> tf.Tensor:
    """[B, R, K]"""
    passes, probe, verifier, reported = opinions
    scores = tf.add_n([tf.nn.softmax(each.logits) for each in passes])[..., 1:] / len(passes)
    if probe is not None:  # it shares out anew what the classes that it covers have between them
        total = tf.reduce_sum(scores * probe.covered, -1, keepdims=True)
        heads = tf.math.log(scores / (total + 1e-12) + _LEAST_SHARE)
        shares = tf.nn.softmax(_HEADS_SAY * heads + _PROBES_SAY * probe.logits - 1e4 * (1 - probe.covered))
        scores = probe.covered * total * shares + (1 - probe.covered) * scores
    if verifier is not None:  # a box that looks like an everyday thing falls under any threshold
        scores *= SECOND_GUESS + (1 - SECOND_GUESS) * verifier
    if reported is not None:
        scores *= reported
    if passes[-1].iou_logits is not None:
        scores *= tf.sigmoid(passes[-1].iou_logits)[..., None] ** config.iou_power
    return scores


def _best_pairs(
    scores: tf.Tensor, output: HeadOutput, proposals: tf.Tensor, image_sizes: tf.Tensor, config: HeadConfig
) -> PaddedDetections:
    """The (proposal, class) pairs that enter NMS, with their refined boxes."""
    batch, regions, classes = dims(scores)
    scores, pair = top_k(tf.reshape(scores, [batch, regions * classes]), min(config.candidates, regions * classes))
    if config.class_agnostic:
        deltas = take(output.deltas[:, :, 0], pair // classes)
    else:
        deltas = take(tf.reshape(output.deltas[:, :, 1:], [batch, regions * classes, 4]), pair)
    boxes = box_ops.clip(box_ops.decode(deltas, take(proposals, pair // classes), DELTA_WEIGHTS), image_sizes)
    return PaddedDetections(boxes, scores, pair % classes)


def joined(parts: Sequence[PaddedDetections], config: DetectorConfig, classes: int) -> PaddedDetections:
    """The detections of a model's own heads, then of each that it keeps -> as many as one of them gives."""
    parts = [parts[0], *(_renumbered(part, kept) for part, kept in zip(parts[1:], config.kept, strict=True))]
    boxes, scores, labels = (tf.concat(column, 1) for column in zip(*parts, strict=True))
    heads = np.repeat(range(len(parts)), config.head.detections)
    on_it = (box_ops.iou(boxes, boxes) > _ONE_OBJECT) & (heads[:, None] != heads)  # [B, other, own]

    def best_other(which: tf.Tensor) -> tf.Tensor:
        return tf.reduce_max(tf.where(on_it & which, scores[:, :, None], 0.0), 1)

    # Where two heads find one object of one class, the better detection stands.
    left = tf.where(best_other(tf.equal(labels[:, :, None], labels[:, None])) > scores, 0.0, scores)
    if config.rivals:
        table = np.zeros((classes, classes), np.float32)
        for added, older in config.rivals:
            table[list(older), added] = 1
        is_rival = tf.gather(table.ravel(), labels[:, :, None] * classes + labels[:, None]) > 0
        left = tf.where(best_other(is_rival) > _SURE, _second_guess(left), left)
    scores, index = top_k(left, config.head.detections)
    valid = scores > 0
    return PaddedDetections(
        tf.where(valid[..., None], take(boxes, index), 0.0), scores, tf.where(valid, take(labels, index), 0)
    )


def _renumbered(found: PaddedDetections, kept: KeptHeads) -> PaddedDetections:
    """With the model's class numbers, and without what the newer heads alone answer for."""
    if not kept.backs:
        return found
    numbers, taught = np.arange(kept.classes, dtype=np.int32), np.zeros((kept.classes, 2), np.float32)
    for backing in kept.backs:
        numbers[backing.theirs], taught[backing.theirs] = backing.ours, np.square(backing.taught)
    area, (least, most) = box_ops.area(found.boxes), (tf.gather(limit, found.classes) for limit in taught.T)
    scores = tf.where((area > least) & (area < most), 0.0, found.scores)
    return PaddedDetections(found.boxes, scores, tf.gather(numbers, found.classes))


def _second_guess(scores: tf.Tensor) -> tf.Tensor:
    """Under any recommended threshold, and in the same order."""
    return SECOND_GUESS * tf.tanh(scores / SECOND_GUESS)
