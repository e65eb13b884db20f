"""Layers with weights. Each weight is named `<layer>.<part>`, and those names are the stored format."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from model.errors import UserError
from model.ops.shapes import dims

State = dict[str, np.ndarray]  # weights by name


class Block(keras.layers.Layer):
    """A layer that is complete once constructed, so that weights can be loaded before any call."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        super().__init__(name=name, autocast=False, **kwargs)
        self.built = True

    def variables_by_name(self) -> dict[str, tf.Variable]:
        return {name: weight.value for name, weight in self._by_name().items()}

    def state(self) -> State:
        return {name: weight.numpy() for name, weight in self._by_name().items()}

    def load(self, state: Mapping[str, np.ndarray], *, partial: bool = False) -> None:
        """Set weights by name. Unless `partial`, `state` must hold them all."""
        weights = self._by_name()
        if not partial and (missing := sorted(weights.keys() - state.keys())):
            raise UserError(f"The weights lack the tensor {missing[0]} ({len(missing)} missing in all).")
        for name, value in state.items():
            if name not in weights:
                raise UserError(f"The weights hold the tensor {name}, which this detector does not have.")
            if value.shape != tuple(weights[name].shape):
                raise UserError(f"The tensor {name} has the shape {value.shape}, not {tuple(weights[name].shape)}.")
            weights[name].assign(value.astype(np.float32, copy=False))

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(weight.shape) for name, weight in self._by_name().items()}

    def take(self, state: Mapping[str, np.ndarray]) -> None:
        """Load its own weights from those of a whole detector."""
        self.load({name: state[name] for name in self._by_name()})

    def fold(self) -> None:
        """Prepare for inference only: frozen batch norms merge into their convolutions."""
        for conv in self.convolutions():
            conv.fold()

    def convolutions(self) -> list["Conv"]:
        return [layer for layer in self._flatten_layers() if isinstance(layer, Conv)]

    def _by_name(self) -> dict[str, keras.Variable]:
        return {weight.name: weight for weight in self.weights}

    def _weight(self, part: str, shape: tuple[int, ...], initializer: Any, trainable: bool = True) -> keras.Variable:
        self.built = False
        weight = self.add_weight(shape, initializer, trainable=trainable, autocast=False, name=f"{self.name}.{part}")
        self.built = True
        return weight

    def _cast(self, value: tf.Tensor | keras.Variable) -> tf.Tensor:
        return tf.cast(tf.convert_to_tensor(value), self.compute_dtype)


def _initializer(deviation: float | None) -> Any:
    if deviation is None:
        return keras.initializers.VarianceScaling(1.0, "fan_in", "uniform")
    return keras.initializers.RandomNormal(stddev=deviation) if deviation else "zeros"


class Conv(Block):
    """A convolution padded equally on all sides. With `norm`, a frozen batch norm follows, as a scale and a bias."""

    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        size: int = 1,
        stride: int = 1,
        *,
        norm: bool = False,
        deviation: float | None = None,
    ) -> None:
        super().__init__(name)
        self.stride, self.margin = stride, size // 2
        self.kernel = self._weight("kernel", (size, size, inputs, outputs), _initializer(deviation))
        self.bias = self._weight("bias", (outputs,), "zeros", trainable=not norm)
        self.scale = self._weight("scale", (outputs,), "ones", trainable=False) if norm else None
        self.folded = not norm
        self.method: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None  # a faster way, at stride 1

    def fold(self) -> None:
        """Move the scale into the kernel, which saves inference a pass over every weight. The scale is left unread."""
        if not self.folded:
            self.kernel.assign(self.kernel * self.scale)
            self.folded = True

    def on_patches(self, patches: tf.Tensor) -> tf.Tensor:
        """Of a layer without a norm: flattened patches [N, size * size * C] -> the outputs at their centres."""
        kernel = tf.reshape(self._cast(self.kernel), [-1, self.bias.shape[0]])
        return tf.matmul(self._cast(patches), kernel) + self._cast(self.bias)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        kernel = self._cast(self.kernel) if self.folded else self._cast(self.kernel) * self._cast(self.scale)
        if self.method:
            return self.method(self._cast(x), kernel) + self._cast(self.bias)
        margins = [[0, 0], [self.margin] * 2, [self.margin] * 2, [0, 0]]
        # At stride 2 "SAME" pads one side only, which would shift every pretrained filter by a pixel.
        padding = margins if self.stride > 1 and self.margin else "SAME"
        return tf.nn.bias_add(tf.nn.conv2d(self._cast(x), kernel, self.stride, padding), self._cast(self.bias))


class Dense(Block):
    def __init__(self, name: str, inputs: int, outputs: int, deviation: float | None = None) -> None:
        super().__init__(name)
        self.kernel = self._weight("kernel", (inputs, outputs), _initializer(deviation))
        self.bias = self._weight("bias", (outputs,), "zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(tf.matmul(self._cast(x), self._cast(self.kernel)), self._cast(self.bias))


class GroupNorm(Block):
    """Normalises each image by itself, so that its result does not depend on its batch."""

    def __init__(self, name: str, channels: int, groups: int = 8) -> None:
        super().__init__(name, dtype="float32")
        self.groups = groups
        self.gain = self._weight("gain", (channels,), "ones")
        self.bias = self._weight("bias", (channels,), "zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = self._cast(x)
        centred = x - self._group_mean(x)
        return centred * (tf.math.rsqrt(self._group_mean(centred * centred) + 1e-5) * self.gain) + self.bias

    def _group_mean(self, x: tf.Tensor) -> tf.Tensor:
        """[B, H, W, C] -> [B, 1, 1, C]. Two plain reductions are much faster on a CPU than one over five axes."""
        channels = dims(x)[3]
        grouped = tf.reshape(tf.reduce_mean(x, [1, 2]), [-1, self.groups, channels // self.groups])
        return tf.reshape(tf.reduce_mean(grouped, 2, keepdims=True) + tf.zeros_like(grouped), [-1, 1, 1, channels])


class LayerNorm(Block):
    """Normalises each vector along the last axis."""

    def __init__(self, name: str, channels: int, epsilon: float = 1e-5) -> None:
        super().__init__(name, dtype="float32")
        self.epsilon = epsilon
        self.gain = self._weight("gain", (channels,), "ones")
        self.bias = self._weight("bias", (channels,), "zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = self._cast(x)
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        # With a power and a division, ONNX Runtime knows this for a layer norm, and runs it in one pass.
        deviation = tf.sqrt(tf.reduce_mean(centred**2, -1, keepdims=True) + self.epsilon)
        return centred / deviation * self.gain + self.bias
