"""Training the head alone, on the batches and with the loss of `training.run`. It resumes."""

import pickle
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from model.config import MASK_MAPS
from model.files import write_atomically
from model.network.blocks import State
from model.network.mask_head import MaskHead
from model.ops import convolution
from training.console import say
from training.engine.cluster import Cluster
from training.engine.recipe import Recipe
from training.engine.standardization import Standardization
from training.inputs.batches import BatchOrder
from training.inputs.cache import FeatureCache
from training.inputs.examples import Example
from training.inputs.features import CachedFeatures, decode
from training.inputs.pipeline import Batch, Pipeline
from training.methods.transfer.mask_loss import mask_loss

STEPS = 16_000
RECIPE = Recipe(learning_rate=3e-3, warmup=0.02, batch_size=3, flip=False, views=1, canvas=(384, 512), outlines=10)
_SAVE_EVERY = 250  # steps
_MOMENTUM = 0.9


class _Muon:
    """Each kernel moves along its momentum, made orthogonal (Jordan et al. 2024). The other weights follow Adam."""

    def __init__(self, weights: Sequence[keras.Variable]) -> None:
        self.weights = [weight.value for weight in weights]
        self.momenta, self.variances = ([tf.Variable(tf.zeros(w.shape)) for w in weights] for _ in range(2))

    def apply(self, gradients: Sequence[tf.Tensor], count: tf.Tensor, rate: tf.Tensor) -> None:
        for weight, momentum, variance, gradient in zip(
            self.weights, self.momenta, self.variances, gradients, strict=True
        ):
            momentum.assign(_MOMENTUM * momentum + (1 - _MOMENTUM) * gradient)
            if weight.shape.rank == 4 and weight.shape[3] > 1:
                change = _orthogonal(_MOMENTUM * momentum + (1 - _MOMENTUM) * gradient) + RECIPE.weight_decay * weight
            else:
                variance.assign(0.99 * variance + 0.01 * gradient**2)
                change = momentum / (tf.sqrt(variance / (1 - 0.99**count)) + 1e-8)
            weight.assign_sub(rate * change)


def _orthogonal(kernel: tf.Tensor) -> tf.Tensor:
    """By Newton and Schulz's iteration, and as large as one of Adam's changes."""
    x = tf.reshape(kernel, [-1, kernel.shape[3]])
    is_tall = x.shape[0] > x.shape[1]
    x = (tf.transpose(x) if is_tall else x) / (tf.norm(x) + 1e-12)
    for _ in range(5):
        square = tf.matmul(x, x, transpose_b=True)
        x = 3.4445 * x + (2.0315 * square @ square - 4.775 * square) @ x
    return 0.2 * max(x.shape) ** 0.5 * tf.reshape(tf.transpose(x) if is_tall else x, kernel.shape)


def train(examples: Sequence[Example], cache: FeatureCache, work: Path, steps: int = STEPS) -> State:
    keras.utils.set_random_seed(0)
    head, features, checkpoint = MaskHead(cache.specs), CachedFeatures(cache), work / "checkpoint.pickle"
    for conv in head.convolutions():
        conv.method = convolution.convolve
    readers = {name: [layer] for name, layer in MASK_MAPS.items()}
    standardization = Standardization.measure(readers, map(features.of_view, examples[:200:4]))
    optimizer = _Muon(head.trainable_weights)
    variables, first = [*optimizer.weights, *optimizer.momenta, *optimizer.variances], 0
    if checkpoint.exists():
        first, values, _ = pickle.loads(checkpoint.read_bytes())
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    def one_step(batch: Batch, count: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        maps, targets = standardization(decode(list(cache.specs), *batch.inputs)), batch.truth.masks
        assert targets
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(mask_loss(head(maps, targets.boxes), targets))
        optimizer.apply(tape.gradient(loss, optimizer.weights), count, rate)
        return loss

    compiled, losses = tf.function(one_step, jit_compile=True, autograph=False), []
    order = BatchOrder(examples, RECIPE, seed=0, classes=1)
    with Pipeline(order, features.load, range(first, steps), Cluster("auto").shard(), patience=600) as pipeline:
        for step in range(first, steps):
            count, rate = tf.constant(step + 1.0), tf.constant(RECIPE.rate(step, steps))
            losses.append(float(compiled(pipeline.next(), count, rate)))
            if (step + 1) % _SAVE_EVERY == 0:
                say(f"Step {step + 1} of {steps}: loss {np.mean(losses[-_SAVE_EVERY:]):.4f}")
                saved = step + 1, [variable.numpy() for variable in variables], standardization.fold(head.state())
                write_atomically(checkpoint, pickle.dumps(saved))
    return standardization.fold(head.state())
