import numpy as np
import pytest
import tensorflow as tf
import torch
from PIL import Image
from torchvision import ops
from torchvision.models.detection import _utils
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from training.engine.targets import Truth, match

from model.imaging import rendering, views
from model.imaging.images import DecodedImage
from model.ops import boxes as box_ops
from model.ops import roi_align, roi_max_pool
from model.ops.anchors import grid_anchors
from model.ops.nms import survivors
from model.presets import PRESETS

SIZES, RATIOS = (32, 64, 128, 256, 512), (0.5, 1.0, 2.0)


def boxes(count, seed=0, longest=500):
    random = np.random.default_rng(seed)
    corners = random.uniform(-60, 600, (count, 2))
    return np.concatenate([corners, corners + random.uniform(1, longest, (count, 2))], 1).astype(np.float32)


def largest_difference(name, ours, theirs):
    difference = np.abs(np.asarray(ours) - theirs.detach().numpy()).max()
    print(f"{name}: largest difference {difference:.1e}")
    return difference


@pytest.mark.parametrize(
    ("ours", "theirs", "options", "tolerance"),
    [
        (roi_max_pool, ops.roi_pool, {}, 0),
        (roi_align, ops.roi_align, {"sampling_ratio": 2, "aligned": True}, 1e-4),
        (roi_align, ops.roi_align, {"sampling_ratio": 2, "aligned": False}, 1e-4),
    ],
    ids=["max", "align", "align from corners"],
)
def test_pools(ours, theirs, options, tolerance):
    random = np.random.default_rng(0)
    features, regions = tf.constant(random.normal(size=(1, 38, 50, 8)), tf.float32), boxes(500)
    upstream = random.integers(-2, 3, (500, 7, 7, 8)).astype(np.float32)
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = ours(features, regions[None], 7, 1 / 16, **options)[0]
    leaf = torch.tensor(features.numpy(), requires_grad=True)
    expected = theirs(leaf.permute(0, 3, 1, 2), [torch.tensor(regions)], 7, 1 / 16, **options).permute(0, 2, 3, 1)
    expected.backward(torch.tensor(upstream))
    assert largest_difference("values", pooled, expected) <= tolerance
    assert (
        largest_difference("gradient", tape.gradient(pooled, features, tf.constant(upstream)), leaf.grad) <= tolerance
    )


def anchors(padded=(608, 800)):
    grids = [tuple(-(-side // stride) for side in padded) for stride in (4, 8, 16, 32, 64)]
    generator = AnchorGenerator(tuple((size,) for size in SIZES), (RATIOS,) * 5)
    theirs = generator(ImageList(torch.zeros(1, 3, *padded), [padded]), [torch.zeros(1, 1, *grid) for grid in grids])
    return tf.concat(
        [grid_anchors(g, padded, [size], RATIOS) for g, size in zip(grids, SIZES, strict=True)], 0
    ), theirs[0]


@pytest.mark.parametrize("size", [(640, 480), (333, 500), (2001, 900)])
def test_resizing(size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    (view,) = views.plan(PRESETS["resnet50-fpn"].config.input, *size)
    ours = rendering.render(DecodedImage(Image.fromarray(pixels), *size, 1), view)[: view.size[0], : view.size[1]]
    transform = GeneralizedRCNNTransform(800, 1333, [0], [1]).eval()
    theirs, _ = transform.resize(torch.tensor(pixels).permute(2, 0, 1).float())
    assert largest_difference("pixels, of 255", ours, theirs.permute(1, 2, 0)) < 0.6


def test_anchors():
    assert largest_difference("anchors", *anchors()) == 0


def test_box_coding():
    weights, targets, references = (10.0, 10.0, 5.0, 5.0), boxes(500, 1), boxes(500, 2)
    coder = _utils.BoxCoder(weights)
    deltas = coder.encode_single(torch.tensor(targets), torch.tensor(references))
    np.testing.assert_allclose(box_ops.encode(targets, references, weights), deltas, rtol=1e-5, atol=1e-5)
    decoded = coder.decode_single(deltas, torch.tensor(references))
    assert largest_difference("decoded", box_ops.decode(tf.constant(deltas), references, weights), decoded) < 1e-3


@pytest.mark.parametrize(("low", "high", "rescue"), [(0.3, 0.7, True), (0.5, 0.5, False)])
def test_matching(low, high, rescue):
    objects, (ours, theirs) = boxes(30).clip(0, 600).round() + np.float32([0, 0, 8, 8]), anchors()
    expected = _utils.Matcher(high, low, rescue)(ops.box_iou(torch.tensor(objects), theirs)).numpy()
    matches = match(Truth(tf.constant(objects[None]), tf.ones((1, 30), tf.int32)), ours[None], low, high, rescue)
    assert (expected >= 0).sum() > 30
    np.testing.assert_array_equal(
        np.where(matches.positive, matches.index, np.where(matches.negative, -1, -2))[0], expected
    )


@pytest.mark.parametrize("classes", [1, 5])
def test_nms(classes):
    candidates, groups = boxes(2000), np.random.default_rng(0).integers(0, classes, 2000)
    expected = ops.batched_nms(torch.tensor(candidates), -torch.arange(2000.0), torch.tensor(groups), 0.5)
    keep = survivors(tf.constant(candidates[None]), tf.ones((1, 2000), bool), 0.5, tf.constant(groups[None]))
    assert np.flatnonzero(keep[0]).tolist() == expected.tolist()
