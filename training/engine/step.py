"""The training step: one forward pass, one tape, the losses summed, one update."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import tensorflow as tf

from model.config import DetectorConfig
from model.network.backbone import Backbone, map_specs
from model.network.blocks import State
from model.network.detector import Heads
from model.network.maps import Maps
from training.engine.optimizer import Optimizer
from training.engine.recipe import Recipe
from training.engine.weights import Weights
from training.inputs.features import decode
from training.inputs.pipeline import Batch, Truth

# (which of the step's draws, numbers for each image) -> uniform noise [B, numbers]
Noise = Callable[[int, int], tf.Tensor]
Losses = dict[str, tf.Tensor]
# From the heads, the maps, the images' sizes and their labels, each image's losses [B].
LossFunction = Callable[[Heads, Maps, tf.Tensor, Truth, Noise, Recipe], Losses]


class StepResult(NamedTuple):
    losses: dict[str, float]
    gradient_norm: float


class Execution(NamedTuple):
    """How a step is run, which changes its result by rounding alone."""

    strategy: tf.distribute.Strategy
    cached: bool  # batches hold the backbone's maps, and not pixels
    xla: bool = True
    on_gpu: bool = False
    mixed_precision: bool = False


class TrainingStep:
    """Holds layers of its own, which start from `weights`."""

    def __init__(
        self,
        config: DetectorConfig,
        classes: int,
        weights: Weights,
        losses: LossFunction,
        recipe: Recipe,
        seed: int,
        execution: Execution,
    ) -> None:
        self.standardization, self._losses, self._recipe, self._seed = weights.standardization, losses, recipe, seed
        self._strategy, self._names = execution.strategy, list(map_specs(config))
        keras.config.set_dtype_policy("mixed_bfloat16" if execution.mixed_precision else "float32")
        with self._strategy.scope():
            self.backbone = None if execution.cached else Backbone(config)
            self.heads = Heads(config, classes, detects=())
        keras.config.set_dtype_policy("float32")
        self.heads.take(self.standardization.unfold(weights.tensors))
        if self.backbone:
            self.backbone.take(weights.tensors)
            self.backbone.train_from(recipe.trunk_from)
        if not execution.xla:
            self.heads.box_head.compile_pool()
        elif not execution.on_gpu:
            self.heads.tune_for_xla_on_cpu()
        with self._strategy.scope():
            trained = [*(self.backbone.trainable_weights if self.backbone else []), *self.heads.trainable_weights]
            self.optimizer = Optimizer(trained, recipe)
        self.compiled = tf.function(self.gradients, jit_compile=True, autograph=False) if execution.xla else None
        self.graph = tf.function(self._on_all_replicas, autograph=False)
        self._in_a_row = tf.function(self._one_after_another, autograph=False)

    def __call__(self, batch: Batch, step: int, rate: float) -> StepResult:
        return _result(*self.graph(batch, tf.constant(step, tf.int64), tf.constant(rate, tf.float32)))

    def several(self, batches: list[Batch], first: int, rates: list[float]) -> list[StepResult]:
        """The same steps in one call, so that a fast device does not wait for Python between them."""
        if len(batches) == 1:
            return [self(batches[0], first, rates[0])]
        results = self._in_a_row(batches, tf.constant(first, tf.int64), tf.constant(rates, tf.float32))
        return [_result(*each) for each in results]

    def averaged(self) -> State:
        """The moving average of the weights that train, as it is scored and stored."""
        averages = zip(self.optimizer.names, self.optimizer.slots["average"], strict=True)
        return self.standardization.fold({name: variable.numpy() for name, variable in averages})

    def losses(self, batch: Batch, step: tf.Tensor) -> Losses:
        def noise(draw: int, count: int) -> tf.Tensor:
            # Drawn for the global batch, so that an image's samples do not depend on the number of devices.
            seed = tf.stack([tf.constant(2 * self._seed + draw, tf.int64), step])
            drawn = tf.random.stateless_uniform([count, self._recipe.batch_size], seed)
            return tf.gather(tf.transpose(drawn), batch.rows)

        sizes, dropout = batch.image_sizes, self._recipe.dropout
        maps = self.backbone(batch.inputs[0], sizes) if self.backbone else decode(self._names, *batch.inputs)
        maps = self.standardization(maps)
        if dropout:
            channels = [level.shape[3] for level in maps.values()]
            kept = tf.split(tf.cast(noise(2, sum(channels)) >= dropout, tf.float32) / (1 - dropout), channels, 1)
            maps = {name: maps[name] * own[:, None, None] for name, own in zip(maps, kept, strict=True)}
        return self._losses(self.heads, maps, sizes, batch.truth, noise, self._recipe)

    def gradients(self, batch: Batch, step: tf.Tensor) -> tuple[Losses, list[tf.Tensor]]:
        """This replica's part of each loss, and of the gradient of their sum."""
        with tf.GradientTape() as tape:
            losses = {name: tf.reduce_sum(each * batch.shares) for name, each in self.losses(batch, step).items()}
            total = tf.add_n(list(losses.values()))
        return losses, [tf.convert_to_tensor(g) for g in tape.gradient(total, self.optimizer.slots["weights"])]

    def _one_after_another(self, batches: list[Batch], first: tf.Tensor, rates: tf.Tensor) -> list[tf.Tensor]:
        return [self.graph(batch, first + n, rates[n]) for n, batch in enumerate(batches)]

    def _on_all_replicas(self, batch: Batch, step: tf.Tensor, rate: tf.Tensor) -> tuple[Losses, tf.Tensor]:
        results = self._strategy.run(self._on_replica, (batch, step, rate))
        losses, norm = self._strategy.experimental_local_results(results)[0]
        return losses, norm

    @tf.autograph.experimental.do_not_convert
    def _on_replica(self, batch: Batch, step: tf.Tensor, rate: tf.Tensor) -> tuple[Losses, tf.Tensor]:
        losses, gradients = (self.compiled or self.gradients)(batch, step)
        if self._strategy.num_replicas_in_sync > 1:
            losses, gradients = tf.distribute.get_replica_context().all_reduce("SUM", (losses, gradients))
        norm = tf.linalg.global_norm(gradients)
        shrink = self._recipe.clip / tf.maximum(norm, self._recipe.clip)
        self.optimizer.apply([gradient * shrink for gradient in gradients], step, rate)
        return losses, norm


def _result(losses: Losses, norm: tf.Tensor) -> StepResult:
    return StepResult({name: float(value) for name, value in losses.items()}, float(norm))
