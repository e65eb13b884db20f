import dataclasses
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from model.config import InputSpec
from model.network.maps import MapSpec
from tests.support.samples import grid, sample
from training.engine.recipe import Recipe
from training.inputs.batches import BatchOrder
from training.inputs.cache import CodedMap
from training.inputs.examples import IGNORED, SoftSample, training_examples
from training.inputs.features import CachedFeatures, decode, paste
from training.inputs.pipeline import assemble
from training.methods.transfer import canvas_for

RECIPE = Recipe(batch_size=2, canvas=(384, 512), mosaics=0.5, views=4)
SIZES = [(512, 384), (384, 512), (512, 288)]


def order(samples=None, recipe=RECIPE):
    samples = samples or [
        sample(grid(6, 40, 70, 3) + 9 * n, [n % 2] * 6, size=SIZES[n % 3], name=str(n)) for n in range(9)
    ]
    return BatchOrder(training_examples(samples, InputSpec()), recipe, 0, classes=2)


def painted(example):
    """Each object in its class's number, and each ignored box in 9."""
    pixels = np.zeros((*example.shape, 3), np.uint8)
    for (xmin, ymin, xmax, ymax), label in zip(*example.targets(), strict=True):
        pixels[round(ymin) : round(ymax), round(xmin) : round(xmax)] = 9 if label == IGNORED else label
    return pixels


def load(canvas):
    return [paste(canvas, [painted(piece.example) for piece in canvas.pieces], 1)]


def test_every_box_lies_on_its_object_and_no_object_lacks_one():
    batches, pieces = order(), set()
    for step in range(30):
        canvases = batches.canvases(step)
        (pixels,), _, (boxes, labels, *_), *_ = assemble(canvases, [0], load, batches.most_boxes, np.zeros(2))
        pieces.add(len(canvases[0].pieces))
        left = pixels[0, ..., 0].copy()
        for box, label in zip(boxes[0].round().astype(int), labels[0], strict=True):
            if label > 0:
                assert (pixels[0, box[1] + 1 : box[3] - 1, box[0] + 1 : box[2] - 1] == label).all()
            left[max(box[1] - 1, 0) : box[3] + 1, max(box[0] - 1, 0) : box[2] + 1] = 0
        assert pixels.shape == (1, 384, 512, 3)
        assert not left.any()
    assert {1, 2, 4} <= pieces


def test_each_part_of_a_canvas_is_decoded_by_its_own_views_range():
    def maps(example):
        """Each photo's values lie in a range of their own."""
        (height, width), number = example.view.shape, int(example.sample.name)
        return [10 * number + np.arange(height * width // s**2).reshape(height // s, -1, 1) % 5.0 for s in (16, 32)]

    def get(example):
        return {name: CodedMap.of(np.float32(each)) for name, each in zip(specs, maps(example), strict=True)}

    specs = {"res4": MapSpec(1, 16), "res5": MapSpec(1, 32)}
    source = CachedFeatures(SimpleNamespace(get=get, specs=specs))
    canvas = next(each for step in range(30) for each in order().canvases(step) if len(each.pieces) >= 4)
    for level, (stride, values) in enumerate(
        zip((16, 32), decode(specs, *(f[None] for f in source.load(canvas))).values(), strict=True)
    ):
        for piece in canvas.pieces:
            expected = maps(piece.example)[level][piece.source.cells(stride)]
            np.testing.assert_allclose(values.numpy()[0][piece.target.cells(stride)], expected, atol=0.02)


def test_canvases_depend_on_the_step_alone_and_show_only_views_that_came_before():
    first, again, shown = order(), order(), set()
    for step in range(12):
        shown |= {(each.sample.name, each.view, each.flip) for each in first[step]}
        pieces = [piece for canvas in first.canvases(step) for piece in canvas.pieces]
        assert {(p.example.sample.name, p.example.view, p.example.flip) for p in pieces} <= shown
    assert [p[1:3] for canvas in again.canvases(11) for p in canvas.pieces] == [p[1:3] for p in pieces]


def test_large_objects_are_not_cut_up_and_the_canvas_grows_to_hold_them():
    samples = [sample([(20, 20, 370, 270)], size=SIZES[n % 3], name=str(n)) for n in range(3)]
    samples += [sample([(5, 5, 300, 490)], size=SIZES[1], name="tall"), replace(samples[0], name="wide")]
    assert canvas_for(training_examples(samples, InputSpec())) == (512, 512)
    batches = order(samples, replace(RECIPE, canvas=(512, 512), mosaics=1, views=2))
    assert all(canvas.pieces[0].labels.classes.tolist() == [1] for n in range(9) for canvas in batches.canvases(n))


def test_a_large_input_of_small_objects_trains_on_the_usual_canvas():
    examples = training_examples([sample(grid(4, 20, 90, 2), size=(768, 576))], InputSpec(576, 768))
    assert canvas_for(examples) == (384, 512)


def test_photos_of_a_rare_class_are_repeated():
    samples = [sample([(0, 0, 50, 50)], [int(n == 0)], name=str(n)) for n in range(40)]
    batches = order(samples, replace(RECIPE, rare=0.1))
    names = [each.sample.name for step in range(batches.steps_per_epoch) for each in batches[step]]
    assert (names.count("0"), len(names)) == (2, 41)


def test_soft_and_partial_labels_reach_the_batch():
    plain = sample([(0, 0, 50, 50)], [1])
    fields = [getattr(plain, field.name) for field in dataclasses.fields(plain) if not field.kw_only]
    batches = order([SoftSample(*fields, np.float32([[0.3, 0.7]]), np.float32([0.5]), np.float32([0, 0.15]))], Recipe())
    classes, trust, background = assemble(batches.canvases(0), [0], load, 1, np.float32([1, 0])).truth.soft
    assert [*classes[0, 0], *trust[0], *background[0]] == pytest.approx([0.3, 0.7, 0.5, 1, 1, 0.15])
