"""A 3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3), after Lavin and Gray 2016.

It pays on a CPU, for large maps of many channels. A GPU's libraries make that choice themselves, and its 10-bit
matrix products would magnify the rounding errors.
"""

import numpy as np
import tensorflow as tf

from model.ops.shapes import dims

_TILE, _PATCH = 4, 6  # sides of a block of outputs, and of the inputs that it depends on
_POINTS = (0, 1, -1, 2, -0.5)


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at the points and at infinity, along both axes at once."""
    along_one = np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])
    return np.kron(along_one, along_one)


_FROM_KERNEL = _evaluation(3).astype(np.float32)
_FROM_PATCH = np.linalg.inv(_evaluation(_PATCH)).T.astype(np.float32)
_TO_TILE = _evaluation(_TILE).T.astype(np.float32)


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(x, kernel, 1, "SAME")` for float32 and a 3x3 kernel."""
    batch, height, width, inputs = dims(x)
    outputs, down, across = kernel.shape[3], -(-height // _TILE), -(-width // _TILE)
    padded = tf.pad(x, [[0, 0], [1, down * _TILE + 1 - height], [1, across * _TILE + 1 - width], [0, 0]])
    cell = tf.reshape(tf.range(tf.size(padded) // inputs), tf.shape(padded)[:3])
    corners = tf.reshape(cell[:, :-2:_TILE, :-2:_TILE], [-1])
    patches = tf.gather(tf.reshape(padded, [-1, inputs]), tf.reshape(cell[0, :_PATCH, :_PATCH], [-1, 1]) + corners)

    products = tf.matmul(  # [36, tiles, outputs]
        tf.reshape(_transform(_FROM_PATCH, patches), [_PATCH**2, -1, inputs]),
        tf.reshape(_transform(_FROM_KERNEL, kernel), [_PATCH**2, inputs, outputs]),
    )
    row, column = tf.range(height)[:, None], tf.range(width)
    tile = (tf.range(batch)[:, None, None] * down + row // _TILE) * across + column // _TILE
    position = (row % _TILE * _TILE + column % _TILE) * tf.size(corners) + tile
    return tf.gather(tf.reshape(_transform(_TO_TILE, products), [-1, outputs]), position)


def _transform(matrix: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    return tf.matmul(matrix, tf.reshape(values, [matrix.shape[1], -1]))
