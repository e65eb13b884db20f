from dataclasses import replace

import numpy as np
import tensorflow as tf

from model.config import RpnConfig
from model.network.rpn import Rpn
from model.ops.boxes import decode
from training.methods.inheritance import inherit, move_anchors

PARENT = {"head.classifier.bias": np.array([9.0, 1, 2]), "head.regression.bias": np.repeat([9.0, 1, 2], 4)}
FRESH = {"head.classifier.bias": np.zeros(4), "head.regression.bias": np.zeros(16)}


def test_init_keeps_the_rows_of_classes_whose_names_match_in_either_spelling():
    state = inherit(FRESH, PARENT, ["new", "couch", "cat"], ["cat", "sofa"])
    assert state["head.classifier.bias"].tolist() == state["head.regression.bias"][::4].tolist() == [9, 0, 2, 1]


def test_an_added_class_starts_below_the_background():
    state = inherit(FRESH, PARENT, ["cat", "dog", "new"], ["cat", "dog"], cautious=True)
    assert state["head.classifier.bias"].tolist() == [9, 1, 2, 5]


def test_other_anchors_propose_what_the_nearest_old_ones_did():
    theirs = RpnConfig(anchor_sizes=((40, 160),), anchor_ratios=(1.0, 4.0), depth=0)
    ours = replace(theirs, anchor_sizes=((20, 60, 200),))
    old, new, cell = Rpn(theirs, 8, 16), Rpn(ours, 8, 16), [tf.random.normal([1, 1, 1, 8], stddev=10)]
    moved = move_anchors({weight.name: weight.numpy() for weight in old.weights}, theirs, ours)
    for weight in new.weights:
        weight.assign(moved[weight.name])
    (before,), (after,), nearest = old(cell), new(cell), [0, 0, 1, 2, 2, 3]
    np.testing.assert_allclose(after.logits[0], before.logits.numpy()[0, nearest], atol=1e-5)
    expected = decode(before.deltas[0], before.anchors).numpy()[nearest]
    np.testing.assert_allclose(decode(after.deltas[0], after.anchors), expected, atol=1e-3)
