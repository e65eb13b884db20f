"""Stride-1 convolutions whose gradients are matrix products. XLA's own kernel gradient is slow on a CPU."""

from collections.abc import Callable

import tensorflow as tf


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(x, kernel, 1, "SAME")` for an odd, square kernel and known shapes."""
    batch, height, width, channels = x.shape
    size = kernel.shape[0]
    if size == 1:
        return tf.reshape(tf.matmul(tf.reshape(x, [-1, channels]), kernel[0, 0]), [batch, height, width, -1])

    @tf.custom_gradient
    def apply(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], list[tf.Tensor]]]:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            mirrored = tf.transpose(kernel[::-1, ::-1], [0, 1, 3, 2])
            return [tf.nn.conv2d(upstream, mirrored, 1, "SAME"), _kernel_gradient(x, upstream, size)]

        return tf.nn.conv2d(x, kernel, 1, "SAME"), gradient

    return apply(x, kernel)


def _kernel_gradient(x: tf.Tensor, upstream: tf.Tensor, size: int) -> tf.Tensor:
    """With the padded cells as the rows of one matrix, each shift of the map is a run of those rows."""
    spare, inputs, outputs = size - 1, x.shape[3], upstream.shape[3]
    row_length = x.shape[2] + spare
    cells = tf.reshape(tf.pad(x, [[0, 0], [spare // 2] * 2, [spare // 2] * 2, [0, 0]]), [-1, inputs])
    count = cells.shape[0]
    cells = tf.pad(cells, [[0, spare * (row_length + 1)], [0, 0]])
    errors = tf.transpose(tf.reshape(tf.pad(upstream, [[0, 0], [0, spare], [0, spare], [0, 0]]), [count, outputs]))
    shifts = (row * row_length + column for row in range(size) for column in range(size))
    taps = [tf.transpose(tf.matmul(errors, cells[shift : shift + count])) for shift in shifts]
    return tf.reshape(tf.stack(taps), [size, size, inputs, outputs])
