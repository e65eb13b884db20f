import numpy as np
import pytest
import tensorflow as tf

from model.ops.convolution import convolve


@pytest.mark.parametrize("size", [1, 3])
def test_values_and_gradients_equal_tensorflows_own(size):
    random = np.random.default_rng(0)
    x, kernel, upstream = (tf.constant(random.normal(size=s)) for s in ((2, 5, 7, 3), (size, size, 3, 4), (2, 5, 7, 4)))
    results = []
    for function in (convolve, lambda x, kernel: tf.nn.conv2d(x, kernel, 1, "SAME")):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            y = function(x, kernel)
        results.append([y, *tape.gradient(y, [x, kernel], upstream)])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)
