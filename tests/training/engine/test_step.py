"""Joint training: who gets which gradient, and how the step is traced."""

from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from model.network.detector import Detector
from tests.support import tiny
from tests.support.graphs import host_only_ops
from training.engine.recipe import Recipe, Sampling
from training.engine.step import Execution, TrainingStep
from training.engine.weights import Weights
from training.inputs.examples import IGNORED
from training.inputs.pipeline import Batch, SoftLabels, Truth
from training.methods.classic.losses import class_loss, classic_losses
from training.methods.classic.targets import match, sample
from training.methods.transfer.losses import quality_losses

pytestmark = pytest.mark.slow

RECIPE = Recipe(batch_size=2, trunk_from=32, sampling=Sampling(64, regions=16, proposals=30, candidates=60, even=True))
STEP = tf.constant(0, tf.int64)


def make_step(xla=False, pool="align", recipe=RECIPE, config=tiny.CONFIG, mixed=False):
    keras.utils.set_random_seed(0)
    losses = quality_losses if config is tiny.CASCADE else classic_losses
    config = replace(config, head=replace(config.head, pool=pool))
    execution = Execution(tf.distribute.get_strategy(), cached=False, xla=xla, mixed_precision=mixed)
    return TrainingStep(config, 2, Weights(Detector(config, 2).state()), losses, recipe, 0, execution)


def values(losses):
    return np.array(list(losses.values()))


def make_batch(shape=(64, 96), labels=((1, 2), (2, 0)), padding=0, noise=False):
    pixels = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    pixels[:, 60:] *= noise
    boxes = np.pad(np.float32([[[4, 6, 40, 50], [30, 10, 60, 40]]] * 2), [(0, 0), (0, padding), (0, 0)])
    labels = np.pad(np.int32(labels), [(0, 0), (0, padding)])
    soft = SoftLabels(np.float32(labels[..., None] == [1, 2]), np.float32(labels > 0), np.float32([[1, 0, 0]] * 2))
    sizes, shares = np.int32([[60, shape[1]]] * 2), np.float32([0.5, 0.5])
    return tf.nest.map_structure(
        tf.constant, Batch((pixels,), sizes, Truth(boxes, labels, soft), shares, np.int32([0, 1]))
    )


@pytest.fixture(scope="module")
def step():
    return make_step()


@pytest.fixture(scope="module")
def parts(step):
    """loss -> weight -> that loss's gradient, or None."""
    with tf.GradientTape(persistent=True) as tape:
        losses = {name: tf.reduce_mean(loss) for name, loss in step.losses(make_batch(), STEP).items()}
    weights = dict(zip(step.optimizer.names, step.optimizer.slots["weights"], strict=True))
    return {name: tape.gradient(loss, weights) for name, loss in losses.items()}


def test_each_of_the_four_losses_reaches_the_shared_layers(parts):
    assert len(parts) == 4
    for gradients in parts.values():
        assert np.abs(gradients["neck.blend.kernel"]).max() > 0
        assert np.abs(gradients["trunk.layer4.0.conv1.kernel"]).max() > 0


def test_neither_head_gets_a_gradient_from_the_others_losses(parts):
    for loss, gradients in parts.items():
        other = "rpn." if loss.startswith("head") else "head."
        assert {gradient for name, gradient in gradients.items() if name.startswith(other)} == {None}


def test_the_steps_gradient_is_the_sum_of_the_parts(step, parts):
    for name, total in zip(step.optimizer.names, step.gradients(make_batch(), STEP)[1], strict=True):
        summed = sum(part[name].numpy() for part in parts.values() if part[name] is not None)
        np.testing.assert_allclose(total, summed, atol=1e-5 * np.abs(summed).max())


def test_the_shared_layers_run_once(step):
    graph = tf.function(step.losses, autograph=False).get_concrete_function(make_batch(), STEP).graph
    kernels = [
        name
        for name in step.backbone.weight_shapes() | step.heads.weight_shapes()
        if name.endswith("kernel") and "head" not in name
    ]
    assert sum(op.type == "Conv2D" for op in graph.get_operations()) == len(kernels)


def test_padding_changes_no_loss(step):
    np.testing.assert_allclose(
        values(step.losses(make_batch(padding=7, noise=True), STEP)), values(step.losses(make_batch(), STEP)), rtol=1e-6
    )


def test_an_image_without_objects_trains(step):
    losses, gradients = step.gradients(make_batch(labels=((0, 0), (0, 0))), STEP)
    assert (values(losses) > 0).tolist() == [True, False, True, False]
    assert 0 < tf.linalg.global_norm(gradients) < np.inf


def test_an_ignored_box_is_neither_object_nor_background():
    truth = Truth(tf.constant([[[0.0, 0, 10, 10], [50, 50, 90, 90], [0, 0, 0, 0]]]), tf.constant([[1, IGNORED, 0]]))
    candidates = tf.constant([[[0.0, 0, 10, 30], [50, 50, 90, 90], [60, 60, 65, 65], [20, 20, 30, 30]]])
    matches = match(truth, candidates, 0.3, 0.7, rescue=True)
    assert matches.positive.numpy().tolist() == [[True, False, False, False]]
    assert matches.negative.numpy().tolist() == [[False, False, False, True]]
    index, valid = sample(matches, tf.fill([1, 4], 0.5), 4, 2)
    assert index.numpy()[valid.numpy()].tolist() == [0, 3]


def test_the_step_is_traced_once_for_each_padded_shape_and_lowers_the_loss():
    step = make_step(recipe=replace(RECIPE, trunk_from=None))
    totals = [values(step(make_batch((64, 96 - n % 2 * 32)), n, 2e-3 + 1e-5 * n).losses).sum() for n in range(16)]
    assert step.graph.experimental_get_tracing_count() == 2
    assert totals[-1] < 0.7 * totals[1]


def test_steps_in_one_call_equal_the_same_steps_in_several():
    step, rates = make_step(recipe=replace(RECIPE, trunk_from=None)), [1e-3, 3e-3]
    batches, variables = [make_batch(), make_batch(labels=((2, 2), (1, 0)))], step.optimizer.variables().values()
    start = [variable.numpy() for variable in variables]
    singly = [values(step(batch, 5 + n, rates[n]).losses) for n, batch in enumerate(batches)]
    expected = [variable.numpy() for variable in variables]
    for variable, value in zip(variables, start, strict=True):
        variable.assign(value)
    np.testing.assert_allclose([values(result.losses) for result in step.several(batches, 5, rates)], singly, rtol=1e-6)
    for variable, value in zip(variables, expected, strict=True):
        np.testing.assert_allclose(variable.numpy(), value, atol=1e-6)


@pytest.mark.parametrize("pool", ["max", "align"])
def test_the_gradients_compile_under_xla(pool):
    # XLA draws other random numbers, so every anchor and region is sampled.
    everything = Sampling(300, regions=64, object_share=0.5, proposals=30, candidates=60, even=True)
    step, batch = make_step(True, pool, replace(RECIPE, sampling=everything)), make_batch()
    compiled, plain = step.compiled(batch, STEP), step.gradients(batch, STEP)
    np.testing.assert_allclose(values(compiled[0]), values(plain[0]), rtol=1e-4)
    difference = [ours - theirs for ours, theirs in zip(compiled[1], plain[1], strict=True)]
    assert tf.linalg.global_norm(difference) < 1e-3 * tf.linalg.global_norm(plain[1])


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build registers no GPU kernels")
@pytest.mark.parametrize(("pool", "config"), [("max", tiny.CONFIG), ("align", tiny.CASCADE)], ids=["max", "cascade"])
def test_every_op_of_the_step_has_a_gpu_kernel(pool, config):
    # Without XLA, whose compiled function would hide the gradients' ops from the check.
    step = make_step(False, pool, config=config)
    function = step.graph.get_concrete_function(make_batch(), STEP, tf.constant(0.1))
    assert {"Conv2DBackpropFilter", "ResourceApplyAdam"} < {op.type for op in function.graph.get_operations()}
    assert host_only_ops(function) == set()


def test_the_cascade_trains_every_layer_and_lowers_its_losses():
    step = make_step(True, recipe=replace(RECIPE, trunk_from=None), config=tiny.CASCADE)
    empty, gradients = step.gradients(make_batch(labels=((0, 0), (0, 0))), STEP)
    assert ((values(empty) > 0).tolist(), tf.linalg.global_norm(gradients) < np.inf) == ([True, False] * 2, True)
    losses = np.array([values(step(make_batch(), n, 2e-3).losses) for n in range(25)])
    assert (losses[-3:].mean(0) < losses[:3].mean(0))[[0, 2]].all()
    for name, momentum in zip(step.optimizer.names, step.optimizer.slots["momentum"], strict=True):
        assert np.abs(momentum).max() > 0, name


def test_an_unlabelled_old_class_is_not_learnt_as_background():
    logits, background = tf.constant([[[0.0, 9.0, 0.0]]]), tf.constant([[0]])
    assert class_loss(logits, background, only_classes=()).numpy()[0, 0] == pytest.approx(9, abs=1e-3)
    assert class_loss(logits, background, only_classes=(2,)).numpy()[0, 0] == pytest.approx(0, abs=1e-3)
    assert class_loss(logits, background, only_classes=(1,)).numpy()[0, 0] == pytest.approx(9 - np.log(2), abs=1e-3)


def test_mixed_precision_keeps_float32_weights_and_nearly_the_same_losses(step):
    losses, gradients = make_step(mixed=True).gradients(make_batch(), STEP)
    assert {gradient.dtype for gradient in gradients} == {tf.float32}
    losses, exact = values(losses), values(step.gradients(make_batch(), STEP)[0])
    assert not np.array_equal(losses, exact)
    np.testing.assert_allclose(losses[:3], exact[:3], rtol=0.05)


def test_a_fifth_loss_needs_no_change_in_the_step():
    def losses(heads, *others):
        return classic_losses(heads, *others) | {"decay": tf.fill([2], tf.reduce_sum(heads.rpn.objectness.kernel**2))}

    weights, execution = (
        Weights(Detector(tiny.CONFIG, 2).state()),
        Execution(tf.distribute.get_strategy(), False, False),
    )
    result = TrainingStep(tiny.CONFIG, 2, weights, losses, RECIPE, 0, execution)(make_batch(), 0, 1e-3)
    assert list(result.losses) == ["rpn_objectness", "rpn_box", "head_class", "head_box", "decay"]
    assert result.losses["decay"] == pytest.approx(np.square(weights.tensors["rpn.objectness.kernel"]).sum())
