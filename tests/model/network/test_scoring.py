from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from model.config import SECOND_GUESS, HeadConfig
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
