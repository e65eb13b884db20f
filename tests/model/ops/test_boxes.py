import numpy as np
import pytest
import tensorflow as tf

from model.imaging.detections import pairwise_iou
from model.ops import boxes as box_ops
from model.ops.anchors import grid_anchors
from model.ops.box_means import box_means
from model.ops.nms import soft_factors, survivors, voted_boxes


def random_boxes(random, *shape):
    corners = random.uniform(-20, 60, (*shape, 2))
    return np.concatenate([corners, corners + random.uniform(5, 40, (*shape, 2))], -1).astype(np.float32)


def test_iou_by_hand_and_for_empty_boxes():
    boxes = tf.constant([[[0, 0, 2, 2], [1, 0, 3, 2], [0, 0, 0, 0]]], tf.float32)
    np.testing.assert_allclose(box_ops.iou(boxes, boxes)[0], [[1, 1 / 3, 0], [1 / 3, 1, 0], [0, 0, 0]])


def test_paired_iou_by_hand():
    first, second = tf.constant([[0.0, 0, 2, 2]] * 2), tf.constant([[1.0, 1, 3, 3], [4, 0, 6, 2]])
    np.testing.assert_allclose(box_ops.paired_iou(first, second), [[1 / 7, 0], [1 / 7 - 2 / 9, -1 / 3]], atol=1e-6)


def test_box_means_weigh_cells_by_the_area_covered():
    features = tf.reshape(tf.constant([1.0, 2, 3, 4]), [1, 2, 2, 1])
    boxes = tf.constant([[[0, 0, 2, 2], [0.5, 0, 2, 1], [1, 1, 9, 9], [0, 0, 0, 0]]])
    np.testing.assert_allclose(box_means(features, boxes)[0, :, 0], [2.5, 5 / 3, 4, 0], rtol=1e-6)


def test_decoding_undoes_encoding():
    boxes, references = random_boxes(np.random.default_rng(0), 2, 50)
    deltas = box_ops.encode(boxes, references, (10.0, 10.0, 5.0, 5.0))
    np.testing.assert_allclose(box_ops.decode(deltas, references, (10.0, 10.0, 5.0, 5.0)), boxes, atol=1e-4)


def test_anchors_go_by_row_then_column_then_ratio():
    anchors = grid_anchors((2, 2), (32, 32), [32], [0.5, 1.0]).numpy()
    assert anchors[:3].tolist() == [[-23, -11, 23, 11], [-16, -16, 16, 16], [-7, -11, 39, 11]]
    assert anchors[-1].tolist() == [0, 0, 32, 32]


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(("count", "limit"), [(1, None), (37, 5), (200, None), (1000, 60), (1000, 900)])
def test_nms_equals_the_greedy_loop(grouped, count, limit):
    random = np.random.default_rng(1)
    boxes, valid = random_boxes(random, 3, count), random.random((3, count)) < 0.9
    groups = random.integers(0, 3 if grouped else 1, (3, count))
    keep = survivors(
        tf.constant(boxes), tf.constant(valid), 0.3, tf.constant(groups) if grouped else None, limit
    ).numpy()
    for image in range(3):
        overlap, kept = pairwise_iou(boxes[image], boxes[image]), []
        for index in np.flatnonzero(valid[image]):
            if not any(overlap[index, k] > 0.3 and groups[image, k] == groups[image, index] for k in kept):
                kept.append(index)
        assert np.flatnonzero(keep[image]).tolist() == kept[:limit]


def test_nms_follows_a_chain_in_which_each_box_overlaps_only_the_next():
    boxes = tf.constant([[[3.0 * n, 0, 3 * n + 10, 10] for n in range(60)]])
    assert survivors(boxes, tf.ones((1, 60), bool), 0.5).numpy()[0].tolist() == [True, False] * 30


def test_only_better_kept_boxes_of_the_same_group_soften_a_score():
    boxes = tf.constant([[[0.0, 0, 2, 2], [0, 0, 2, 2], [1, 0, 3, 2], [1, 0, 3, 2]]])
    factors = soft_factors(boxes, tf.constant([[True, False, True, True]]), tf.constant([[0, 0, 0, 1]]))
    np.testing.assert_allclose(factors[0], np.exp([0, -2, -2 / 9, 0]), rtol=1e-6)


def test_only_boxes_of_the_same_group_that_agree_vote_by_their_scores():
    boxes = tf.constant([[[0, 0, 100, 100], [0, 0, 100, 90], [0, 0, 95, 100], [0, 0, 40, 100.0]]])
    voted = voted_boxes(boxes, tf.constant([[0.8, 0.4, 0.9, 0.9]]), tf.constant([[0, 0, 1, 0]]), tf.constant([[0, 2]]))
    other = 0.4 * np.exp(-(0.1**2) / 0.025)
    expected = [[0, 0, 100, (0.8 * 100 + other * 90) / (0.8 + other)], [0, 0, 95, 100]]
    np.testing.assert_allclose(voted[0], expected, rtol=1e-5)
