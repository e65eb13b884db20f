import numpy as np
import pytest
import tensorflow as tf

from model.config import RpnConfig
from model.network.box_head import HeadOutput
from model.network.rpn import Proposals, Rpn
from training.inputs.examples import IGNORED
from training.inputs.pipeline import Truth
from training.methods.transfer import targets
from training.methods.transfer.losses import box_loss, class_loss, rpn_losses
from training.methods.transfer.targets import Regions

MAP = tf.constant(np.random.default_rng(0).normal(size=(2, 6, 8, 4)), tf.float32)


@pytest.fixture(scope="module")
def rpn():
    return Rpn(RpnConfig(anchor_sizes=((16, 32, 64),), anchor_ratios=(1.0,)), 4, 16)


def truth(boxes, labels):
    return Truth(tf.constant([boxes], tf.float32), tf.constant([labels]))


def test_the_rpn_at_some_cells_equals_the_whole_maps_also_at_its_edges(rpn):
    (level,), cells = rpn([MAP]), np.int32([[0, 7, 20], [47, 40, 8]])
    for ours, whole in zip(rpn.at(MAP, tf.constant(cells)), level[:2], strict=True):
        expected = np.take_along_axis(whole.numpy().reshape(2, 48, -1), cells[..., None], 1)
        np.testing.assert_allclose(ours.numpy().reshape(2, 3, -1), expected, atol=1e-6)


def test_an_object_owns_its_two_nearest_shapes_at_the_cells_around_its_centre(rpn):
    # The first is centred on the cell (2, 3), the second between (4, 6) and (4, 7). The others are no objects.
    objects = truth([[40, 24, 56, 40], [76, 44, 132, 84], [0, 0, 30, 30], [0, 0, 0, 0]], [1, 2, IGNORED, 0])
    (level,) = rpn([MAP[:1]])
    shapes = targets.nearest_shapes(objects, level.anchors[:3])
    cells = targets.cell_targets(objects, shapes, level, (6, 8), 16, tf.fill([1, 48], 0.5), 8)
    index, owner, weight = cells.index.numpy()[0], cells.owner.numpy()[0], cells.weight.numpy()[0]
    owned = {(*divmod(index[n // 3], 8), n % 3): owner[n] for n in np.flatnonzero(weight)}
    assert owned == {(2, 3, 0): 0, (2, 3, 1): 0, (4, 6, 1): 1, (4, 6, 2): 1, (4, 7, 1): 1, (4, 7, 2): 1}
    assert sorted(index[cells.valid.numpy()[0]]) == list(range(48))
    assert sorted(set(weight[weight > 0])) == pytest.approx([40**-0.5, 20**-0.5])


def test_regions_on_an_ignored_box_do_not_train_and_two_labels_on_one_object_share_its_regions():
    objects = truth([[0, 0, 20, 20], [0, 0, 20, 20], [50, 50, 90, 90]], [1, 2, IGNORED])
    proposals = Proposals(
        tf.constant([[[0.0, 0, 20, 22], [60, 60, 70, 70], [30, 0, 40, 10]]]), tf.constant([[True] * 3])
    )
    classes = tf.constant([[[1.0, 0], [0, 1], [1, 0]]])
    regions = targets.region_targets(objects, classes, proposals, tf.fill([1, 3], 0.5), 3)
    assert regions.boxes[regions.valid].numpy().tolist() == [[0, 0, 20, 22], [30, 0, 40, 10]]
    assert regions.classes[0, 0].numpy().tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("overlap", "background", "expected"),
    [
        (0.9, [1, 0, 0], -0.25 * np.log(0.7) - 0.75 * np.log(0.1)),
        (0.1, [1, 0, 0], -np.log(0.2)),
        (0.1, [1, 0.5, 0], -np.log(0.2 + 0.35)),
    ],
    ids=["soft", "background", "partial"],
)
def test_the_class_loss_by_hand(overlap, background, expected):
    regions = Regions(None, tf.constant([[True]]), tf.constant([[overlap]]), None, tf.constant([[[0.25, 0.75]]]))
    loss = class_loss(tf.math.log([[[0.2, 0.7, 0.1]]]), regions, tf.constant([background], tf.float32))
    assert loss.numpy() == pytest.approx([1.5 * expected])


def test_the_rpns_losses_by_hand():
    """A map of two cells, each with one anchor of 16 px, which it proposes as it is with a score of a half."""
    rpn = Rpn(RpnConfig(anchor_sizes=((16,),), anchor_ratios=(1.0,)), 4, 16)
    rpn.load({name: np.zeros(shape) for name, shape in rpn.weight_shapes().items()})
    level, lower_half = tf.ones([1, 1, 2, 4]), truth([[-8, 0, 8, 8]], [1])
    (output,) = rpn([level])
    assert output.anchors.numpy().tolist() == [[-8, -8, 8, 8], [8, -8, 24, 8]]
    scores, boxes = rpn_losses(rpn, [level], [output], lower_half, lambda _, count: tf.fill([1, count], 0.5), 2)
    # The first anchor's IoU is a half, as its score says, so only the second costs: background, with a weight of 0.1.
    assert scores.numpy() == pytest.approx([0.1 * np.log(2) * 0.5**2 / 4])
    # The object has one cell, which weighs 1 / sqrt(20). A lone object counts as four.
    assert boxes.numpy() == pytest.approx([20**-0.5 * (1 - 0.5) / 4])


def test_the_box_loss_by_hand():
    """The head leaves three regions as they are. The second is too far from the object, and the third is padding."""
    boxes = tf.constant([[[0.0, 0, 30, 10], [15, 0, 40, 10], [0, 0, 20, 10]]])
    overlaps, match = tf.constant([[2 / 3, 1 / 8, 1]]), tf.zeros([1, 3], tf.int32)
    regions = Regions(boxes, tf.constant([[True, True, False]]), overlaps, match, None)
    output = HeadOutput(None, tf.zeros([1, 3, 1, 4]), tf.fill([1, 3], np.float32(np.log(3))))  # it expects 3 / 4
    loss = box_loss(output, regions, truth([[0, 0, 20, 10]], [1]), trust=tf.constant([[0.5]]))
    overlap, edges, estimate = 1.5 * (1 - 2 / 3), 0.5 * 10 / 20, -2 / 3 * np.log(3 / 4) - 1 / 3 * np.log(1 / 4)
    assert loss.numpy() == pytest.approx([0.5 * (overlap + edges + estimate) / 8])
