"""The trainer's step, kept compiled, so that it can learn from one set of photos after another."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import tensorflow as tf

from model.config import InputSpec
from model.imaging.detections import Detections
from model.network.detector import Detector
from training.datasets.records import Sample
from training.engine.plan import Plan
from training.engine.step import Execution, LossFunction, TrainingStep
from training.engine.weights import Weights
from training.evaluation.validation import Runner
from training.inputs.batches import BatchOrder
from training.inputs.features import CachedFeatures
from training.inputs.pipeline import Batch, assemble

ON_GPU = bool(tf.config.list_physical_devices("GPU"))


class Learner:
    """`detector` is what `detect` runs. It has the step's weights as they were at the last `settle`."""

    def __init__(self, plan: Plan, detector: Detector, weights: Weights, losses: LossFunction) -> None:
        execution = Execution(tf.distribute.get_strategy(), cached=True, on_gpu=ON_GPU)
        self._step = TrainingStep(plan.config, len(plan.classes), weights, losses, plan.recipe, plan.seed, execution)
        self._detector, self._runner = detector, Runner(detector, is_cached=True)
        self.steps = 0  # since the last restart

    def restart(self, tensors: Mapping[str, np.ndarray]) -> None:
        """From these weights, with a fresh optimizer."""
        optimizer, unfolded = self._step.optimizer, self._step.standardization.unfold(tensors)
        for slot, variables in optimizer.slots.items():
            for name, variable in zip(optimizer.names, variables, strict=True):
                variable.assign(unfolded[name] if slot in ("weights", "average") else tf.zeros_like(variable))
        self.steps = 0

    def step(self, order: BatchOrder, position: int, features: CachedFeatures, rate: float, most_boxes: int) -> None:
        """On that batch of `order`. A change of `most_boxes`, the labels' padding, compiles the step again."""
        self._step(_batch(order, position, features, most_boxes), self.steps, rate)
        self.steps += 1

    def trace(self, order: BatchOrder, features: CachedFeatures, most_boxes: int) -> None:
        """Python's part of the first step. XLA's part leaves Python free for other threads."""
        batch = _batch(order, 0, features, most_boxes)
        self._step.graph.get_concrete_function(batch, tf.constant(0, tf.int64), tf.constant(0.0))

    def averaged(self) -> dict[str, np.ndarray]:
        return self._step.averaged()

    def settle(self, fitted: Mapping[str, np.ndarray]) -> None:
        """`fitted` are the weights that no step changes, such as the probe's."""
        self._detector.load({**self.averaged(), **fitted}, partial=True)

    def detect(self, sample: Sample, spec: InputSpec, features: CachedFeatures) -> Detections:
        return self._runner.in_maps(sample, spec, features)


def _batch(order: BatchOrder, position: int, features: CachedFeatures, most_boxes: int) -> Batch:
    batch = assemble(order.canvases(position), range(order.batch_size), features.load, most_boxes, order.unlabelled)
    return cast(Batch, tf.nest.map_structure(tf.constant, batch))
