"""Each of TensorFlow's operators gives the same under ONNX Runtime, at sizes that the trace does not know."""

import numpy as np
import onnx
import pytest
import tensorflow as tf

from model.errors import UserError
from model.export import onnx_graph
from model.inference.onnx import open_session
from model.ops.attention import attend
from model.ops.nms import survivors

X = np.random.default_rng(0).normal(size=(2, 5, 6, 4)).astype(np.float32)
KERNEL = X.reshape(-1)[:72].reshape(3, 3, 4, 2)
MARGINS = [[0, 0], [1, 2], [0, 1], [0, 0]]


def whole(x):
    return tf.cast(x * 5, tf.int32)


CASES = {
    "numbers": lambda x: tf.add_n([f(x) for f in (tf.round, tf.sign, tf.cos, tf.square, tf.math.erf, tf.zeros_like)]),
    "roots": lambda x: tf.math.rsqrt(tf.abs(x) + 1),
    "logic": lambda x: tf.where((x <= 0) | tf.not_equal(whole(x), 1) & ~(x >= 1), x, 7.0),
    "whole division rounds down": lambda x: tf.stack([whole(x) // 4, whole(x) % 4]),
    "real division rounds down": lambda x: x // 0.3,
    "reductions": lambda x: tf.reduce_min(x, [1, 2], True) + tf.reduce_prod(x, -1, True) + tf.reduce_mean(x),
    "any and all": lambda x: tf.reduce_any(x > 1, 1) & ~tf.reduce_all(x > -1, 1),
    "argmax": lambda x: tf.argmax(x, 2, tf.int32),
    "cumsum": lambda x: tf.cumsum(x, 1, exclusive=True, reverse=True),
    "ties in top k": lambda x: tf.math.top_k(tf.round(x), 3)[1],
    "one hot": lambda x: tf.one_hot(whole(x), 3),
    "indices": lambda x: x[-1, ..., None, 1:3][None, :, 2],
    "open bounds": lambda x: x[:, 1 : tf.shape(x)[1] - 1, tf.shape(x)[0] :: 2],
    "backwards": lambda x: x[::-1, 3::-2, :1:-1],
    "shapes": lambda x: tf.squeeze(tf.tile(tf.expand_dims(x, 1), [2, 1, 1, 3, 1]), 1),
    "broadcast": lambda x: tf.broadcast_to(x[:1], tf.shape(x)) + tf.fill(tf.shape(x), 2.0),
    "parts": lambda x: tf.concat(tf.split(x, 2, -1)[::-1], 1) + tf.unstack(x, axis=3)[1][0, 0, 0],
    "padding": lambda x: tf.pad(x, MARGINS, constant_values=3.0),
    "rows of each image": lambda x: tf.gather(x, whole(x[:, 0, :, 0]) % 5, axis=1, batch_dims=1),
    "products": lambda x: tf.matmul(x, x, transpose_b=True) + tf.matmul(x[0, 0], x[1, 0], transpose_a=True)[0, 0],
    "convolution": lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME") + tf.nn.conv2d(x, KERNEL[:2, :2], 1, "SAME"),
    "strided convolution": lambda x: tf.nn.bias_add(tf.nn.conv2d(x, KERNEL, 2, MARGINS), [1.0, 2.0]),
    "padded pool": lambda x: tf.nn.max_pool2d(tf.pad(tf.nn.relu(x), MARGINS), 3, 2, "VALID"),
    "padded pool of negative numbers": lambda x: tf.nn.max_pool2d(tf.pad(x - 5, MARGINS), 3, 2, "VALID"),
    "average pool": lambda x: tf.nn.avg_pool2d(x, 2, 2, "VALID"),
    "resize": lambda x: tf.image.resize(x, [tf.shape(x)[1] + 4, 4]),
    "attention": lambda x: attend(*(tf.ensure_shape(y, [None, None, 6, 4]) for y in (x, x[::-1], x[:, ::-1]))),
    "choice": lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: x[:, 1:] * 2, lambda: -x[:, :-1]),
}


def convert(function, *signature):
    traced = tf.function(lambda *x: {"y": function(*x)}, signature, autograph=False).get_concrete_function()
    graph = onnx_graph.convert(traced, {})
    onnx.checker.check_model(graph)
    return graph


@pytest.mark.parametrize("name", CASES)
def test_it_equals_tensorflow(name):
    session = open_session(convert(CASES[name], tf.TensorSpec([None, None, None, 4], name="x")).SerializeToString())
    for x in (X, -X):
        np.testing.assert_allclose(session.run(None, {"x": x})[0], CASES[name](tf.constant(x)), atol=1e-5, strict=True)


@pytest.mark.parametrize(("count", "limit", "share"), [(60, None, 0.8), (60, 7, 0.8), (700, 30, 0.8), (60, None, 0)])
def test_nms_needs_no_loop_and_keeps_the_same_boxes(count, limit, share):
    random = np.random.default_rng(count)
    corners = random.uniform(0, 30, (2, count, 2))
    boxes = np.concatenate([corners, corners + random.uniform(10, 30, corners.shape)], 2).astype(np.float32)
    boxes[0, :40] = np.float32([0, 0, 10, 10]) + np.arange(40)[:, None] * [3, 0, 3, 0]  # each overlaps only the next
    groups = random.integers(0, 3, (2, count), np.int32) * np.int32([[0], [1]])
    feed = {"boxes": boxes, "valid": random.random((2, count)) < share, "groups": groups}

    def function(boxes, valid, groups):
        return survivors(boxes, valid, 0.5, groups, limit)

    graph = convert(function, *(tf.TensorSpec([None, *v.shape[1:]], v.dtype, name) for name, v in feed.items()))
    assert "Loop" not in {node.op_type for node in graph.graph.node}
    (kept,) = open_session(graph.SerializeToString()).run(None, feed)
    assert kept.tolist() == function(*map(tf.constant, feed.values())).numpy().tolist()
    assert kept.any() == bool(share)


@pytest.mark.parametrize(
    ("function", "words"),
    [(tf.math.lgamma, "a Lgamma, for which"), (lambda x: tf.nn.conv2d(x, KERNEL, 2, "SAME"), "whose strides is not")],
)
def test_what_has_no_rule_is_refused_by_name(function, words):
    with pytest.raises(UserError, match=words):
        convert(function, tf.TensorSpec(X.shape))
