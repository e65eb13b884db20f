"""AdamW or SGD with momentum, and a moving average of the weights.

These call TensorFlow's fused kernels. Keras's optimizers take several passes over each weight outside XLA,
and its SGD scales the momentum by the learning rate, which PyTorch's does not.
"""

from collections.abc import Sequence

import keras
import tensorflow as tf

from training.engine.recipe import Recipe

_BETA1, _BETA2 = 0.9, 0.999


class Optimizer:
    """Every replica applies the same summed gradient to its own copy of the weights, so the copies stay equal."""

    def __init__(self, weights: Sequence[keras.Variable], recipe: Recipe) -> None:
        self._recipe = recipe
        self.names = [weight.name for weight in weights]
        self.slots = {"weights": [weight.value for weight in weights]}
        for slot in ("average", "momentum", *(["variance"] if recipe.optimizer == "adamw" else [])):
            self.slots[slot] = [
                tf.Variable(weight.numpy() if slot == "average" else tf.zeros(weight.shape), trainable=False)
                for weight in weights
            ]

    def variables(self) -> dict[str, tf.Variable]:
        return {
            f"{slot}/{name}": variable
            for slot, variables in self.slots.items()
            for name, variable in zip(self.names, variables, strict=True)
        }

    def apply(self, gradients: Sequence[tf.Tensor], step: tf.Tensor, rate: tf.Tensor) -> None:
        """`step` counts the updates before this one."""
        recipe, count = self._recipe, tf.cast(step + 1, tf.float32)
        # The average spans about the last tenth of the run so far, and a thousand steps at most.
        pull = tf.maximum(9 / (count + 8), 1e-3)
        for index, (name, gradient) in enumerate(zip(self.names, gradients, strict=True)):
            own = {slot: variables[index].handle for slot, variables in self.slots.items()}
            own_rate = rate * recipe.trunk_rate if name.startswith("trunk.") else rate
            if recipe.optimizer == "sgd":
                decayed = gradient + recipe.weight_decay * _read(own["weights"])
                tf.raw_ops.ResourceApplyMomentum(
                    var=own["weights"], accum=own["momentum"], lr=own_rate, grad=decayed, momentum=_BETA1
                )
            else:
                if name.endswith(".kernel"):
                    _subtract(own["weights"], own_rate * recipe.weight_decay, _read(own["weights"]))
                tf.raw_ops.ResourceApplyAdam(
                    var=own["weights"], m=own["momentum"], v=own["variance"], lr=own_rate, grad=gradient,
                    beta1=_BETA1, beta2=_BETA2, beta1_power=_BETA1**count, beta2_power=_BETA2**count, epsilon=1e-8,
                )  # fmt: skip
            _subtract(own["average"], pull, _read(own["average"]) - _read(own["weights"]))


def _read(handle: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)


def _subtract(handle: tf.Tensor, factor: tf.Tensor, value: tf.Tensor) -> None:
    tf.raw_ops.ResourceApplyGradientDescent(var=handle, alpha=factor, delta=value)
