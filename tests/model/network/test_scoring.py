from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from model.config import SECOND_GUESS, Backing, DetectorConfig, HeadConfig, KeptHeads
from model.network import scoring
from model.network.box_head import HeadOutput
from model.network.rpn import Proposals

CONFIG = HeadConfig(class_agnostic=True, soft_nms=False, detections=4, exclusive=True)


def detections(config, verifier=None):
    """Two proposals on one object disagree about its class. A small object lies inside it."""
    boxes = tf.constant([[[0.0, 0, 50, 50], [2, 0, 50, 50], [10, 10, 20, 20]]])
    logits = tf.math.log([[[0.1, 0.9, 0.0], [0.2, 0.0, 0.8], [0.3, 0.0, 0.7]]])
    output, proposals = HeadOutput(logits, tf.zeros([1, 3, 1, 4])), Proposals(boxes, tf.constant([[True] * 3]))
    found = scoring.detections(
        scoring.Opinions([output], verifier=verifier), proposals, tf.constant([[64, 64]]), config
    )
    return found.classes[0, :3].numpy().tolist(), found.scores[0, :3].numpy().tolist()


def test_one_object_gets_one_box_above_any_recommended_threshold():
    assert detections(CONFIG) == ([0, 1, 1], pytest.approx([0.9, 0.7, SECOND_GUESS]))
    assert detections(replace(CONFIG, exclusive=False)) == ([0, 1, 1], pytest.approx([0.9, 0.8, 0.7]))


def test_a_box_that_the_verifier_holds_back_hides_no_other():
    verifier = np.float32([[[0.5, 1], [1, 1], [1, 1]]])
    assert detections(CONFIG, verifier) == ([1, 1, 0], pytest.approx([0.8, 0.7, SECOND_GUESS], abs=1e-4))


def joined(own, kept, heads, rivals=()):
    """Each is a list of (box, score, class)."""
    config = DetectorConfig(head=HeadConfig(detections=3), kept=(heads,), rivals=rivals)
    parts = [
        scoring.PaddedDetections(
            tf.constant([boxes], tf.float32), tf.constant([scores], tf.float32), tf.constant([classes])
        )
        for boxes, scores, classes in (
            zip(*rows, *[((0,) * 4, 0, 0)] * (3 - len(rows)), strict=True) for rows in (own, kept)
        )
    ]
    boxes, scores, classes = (column[0].numpy().tolist() for column in scoring.joined(parts, config, 3))
    return [
        (tuple(box), round(score, 3), index) for box, score, index in zip(boxes, scores, classes, strict=True) if score
    ]


LARGE, NEARLY, SMALL, OTHER = (0, 0, 100, 100), (0, 0, 100, 90), (200, 0, 210, 10), (200, 100, 300, 200)


@pytest.mark.parametrize(
    ("taught", "expected"),
    [((0, 0), [(LARGE, 0.9, 1), (OTHER, 0.7, 1), (SMALL, 0.6, 1)]), ((50, 150), [(LARGE, 0.9, 1), (SMALL, 0.6, 1)])],
)
def test_kept_heads_add_what_the_new_ones_miss_but_not_at_the_sizes_that_those_were_taught(taught, expected):
    heads = KeptHeads(80, (), backs=(Backing(14, 1, taught),))
    assert joined([(LARGE, 0.9, 1)], [(NEARLY, 0.8, 14), (OTHER, 0.7, 14), (SMALL, 0.6, 14)], heads) == expected


@pytest.mark.parametrize(("old", "score", "left"), [(0, 0.6, SECOND_GUESS), (0, 0.2, 0.9), (1, 0.6, 0.9)])
def test_an_added_class_gives_way_to_a_rival_that_is_sure(old, score, left):
    found = joined([(LARGE, 0.9, 2)], [(NEARLY, score, old)], KeptHeads(2, (0, 1)), rivals=((2, (0,)),))
    assert set(found) == {(LARGE, left, 2), (NEARLY, score, old)}
