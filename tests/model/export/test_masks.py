"""A version with a mask head: every runtime gives the same masks, and the detections are as they were."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import tensorflow as tf

from model.config import MASK_MAPS, MASK_SIDE
from model.export import masks
from model.export.version import start_draft
from model.imaging import images
from model.inference import float16
from model.inference.backend import MASKS_AT_ONCE, OUTPUTS
from model.inference.onnx import OnnxBackend, as_inputs, open_session
from model.inference.saved_model import CompiledBackend, SavedModelBackend, load_module
from model.store.manifest import Description, Int8, NoMasksError, Provenance, verify
from tests.model.export.test_onnx import assert_same, feed, spread
from tests.support import tiny
from tests.support.graphs import host_only_ops
from tests.support.pictures import PNG

pytestmark = pytest.mark.slow

CONFIG = replace(tiny.CONFIG, masks=True)  # its neck starts at stride 16, and does without `res3`
MODEL = Description(
    classes=list("abc"), config=CONFIG, threshold=0.05, provenance=Provenance(origin="trained", preset="default")
)
FEED = feed(3, 96, 128)
CORNERS = np.random.default_rng(0).uniform(0, 40, (MASKS_AT_ONCE + 3, 2))
BOXES = [np.hstack([CORNERS, CORNERS + np.array([30, 20])]), np.zeros((0, 4)), np.array([[5.0, 5, 90, 20]])]


def given(position, found):
    return BOXES[position]


@pytest.fixture(scope="module")
def detector():
    detector = spread(CONFIG)
    detector.load({"mask.classifier.kernel": 40 * detector.state()["mask.classifier.kernel"]}, partial=True)
    return detector


@pytest.fixture(scope="module")
def version(detector, tmp_path_factory):
    draft = start_draft(detector.state(), CONFIG, 3, images.decode(PNG), tmp_path_factory.mktemp("masks"))
    draft.add_int8(draft.calibrate([FEED]))
    draft.seal(MODEL, Int8(verdict="Kept."))
    return draft.folder


@pytest.fixture(scope="module")
def expected(detector):
    maps = detector.backbone(tf.constant(FEED[0]), tf.constant(FEED[1]))
    of_each = [{name: maps[name][n : n + 1] for name in MASK_MAPS} for n in (0, 2)]
    chances = [
        detector.masks(np.float32([boxes]), **m)["masks"][0] for boxes, m in zip(BOXES[::2], of_each, strict=True)
    ]
    assert np.std(chances[1]) > 0.05
    return 255 * np.concatenate(chances)


@pytest.mark.parametrize(
    ("load", "error"),
    [
        (lambda folder: OnnxBackend(folder, "float32"), 0.3),
        (lambda folder: OnnxBackend(folder, "int8"), 4),
        (SavedModelBackend, 0.3),
        (lambda folder: CompiledBackend.load(folder, []), 0.3),
        (lambda folder: float16.build(folder, verify(folder)), 1),
    ],
    ids=["onnx", "int8", "tensorflow", "xla", "float16"],
)
def test_each_runtime_outlines_the_picked_boxes_and_finds_what_it_finds_without(version, expected, load, error):
    backend = load(version)
    found, grids = zip(*backend.with_masks(*FEED, given), strict=True)
    assert [grid.shape for grid in grids] == [(len(boxes), MASK_SIDE, MASK_SIDE) for boxes in BOXES]
    assert np.abs(np.concatenate(grids) - expected).mean() < error
    assert_same(found, backend(*FEED))


def test_an_images_masks_do_not_depend_on_its_batch(version):
    backend, (pixels, sizes) = OnnxBackend(version, "int8"), FEED
    among_two = backend.with_masks(pixels[:2], sizes[:2], lambda n, found: found.boxes[: n + 1])[1][1]
    alone = backend.with_masks(pixels[1:2], sizes[1:2], lambda n, found: found.boxes[:2])[0][1]
    np.testing.assert_allclose(among_two, alone, atol=1)


def test_the_default_signature_gives_detections_alone_and_the_head_can_run_on_a_gpu(version):
    signatures = load_module(version).signatures
    assert signatures["serving_default"].structured_outputs.keys() == {*OUTPUTS}
    assert not host_only_ops(signatures["masks"])


def test_in_int8_the_maps_pass_as_bytes_and_the_detector_holds_nothing_of_the_head(version):
    graph = onnx.load(version / "model-int8.onnx", load_external_data=False)
    assert {each.type.tensor_type.elem_type for each in graph.graph.output if each.name in MASK_MAPS} == {2}
    assert not any("mask" in each.name for each in (*graph.graph.node, *graph.graph.initializer))
    assert {each.name for each in masks.without_maps(graph).graph.output} == {*OUTPUTS}


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_joined_graph_gives_a_mask_for_each_detection(version, precision):
    graph = masks.joined(version, verify(version), precision)
    onnx.checker.check_model(graph)
    (ours,) = open_session(graph.SerializeToString()).run(["masks"], as_inputs(*FEED))
    theirs = OnnxBackend(version, precision).with_masks(*FEED, lambda n, found: found.boxes)
    for row, (_, grids) in zip(ours, theirs, strict=True):
        assert np.abs(255 * row[: len(grids)] - grids).mean() < 0.5


def test_a_model_without_a_head_says_how_to_get_one():
    MODEL.require_masks()
    with pytest.raises(NoMasksError, match="store optimize"):
        MODEL.model_copy(update={"config": tiny.CONFIG}).require_masks()
