"""A detector as one trace, and that as a SavedModel."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from model.config import MASK_MAPS, DetectorConfig
from model.errors import UserError
from model.inference.backend import OUTPUTS
from model.inference.saved_model import DEFAULT_SIGNATURE, MAPS_SIGNATURE, MASKS_SIGNATURE
from model.network.detector import Detector
from model.store.manifest import VARIABLES, StoredTensor

SIGNATURE = [
    tf.TensorSpec([None, None, None, 3], tf.uint8, name="images"),
    tf.TensorSpec([None, 2], tf.int32, name="image_sizes"),
]


class Trace(NamedTuple):
    function: tf.types.experimental.ConcreteFunction  # gives the detections, and the maps that `masks` reads
    variables: dict[str, tf.Variable]  # by the weight's name, with the batch norms folded
    masks: tf.types.experimental.ConcreteFunction | None = None


def trace(
    state: Mapping[str, np.ndarray],
    config: DetectorConfig,
    classes: int,
    signature: Sequence[tf.TensorSpec] = SIGNATURE,
) -> Trace:
    with tf.device("CPU"):
        detector = Detector(config, classes)
        detector.load(state)
        detector.fold()
        function, masks = tf.function(detector.with_maps, signature, autograph=False).get_concrete_function(), None
        if config.masks:
            shapes = {name: function.structured_outputs[name].shape for name in ("boxes", *MASK_MAPS)}
            specs = {name: tf.TensorSpec([*[None] * (s.rank - 1), s[-1]], name=name) for name, s in shapes.items()}
            masks = tf.function(detector.masks, autograph=False).get_concrete_function(**specs)
        return Trace(function, detector.variables_by_name(), masks)


def values(traced: Trace) -> dict[str, np.ndarray]:
    return {name: variable.numpy() for name, variable in traced.variables.items()}


def module_of(traced: Trace) -> tf.Module:
    """Only the variables are tracked. Saving the Keras layers too would trace each of them again."""
    module = tf.Module()
    module.weights = list(traced.variables.values())
    return module


def save(traced: Trace, state: Mapping[str, np.ndarray], folder: Path) -> dict[str, StoredTensor]:
    """Returns where each of the trace's `values` lies: TensorFlow writes them back to back, in the order given."""
    try:
        with tf.device("CPU"):
            tf.saved_model.save(module_of(traced), str(folder), _signatures(traced))
    except tf.errors.OpError as error:
        raise UserError(f"Cannot write the model to {folder}: {error.message}") from error
    index = {}
    with (folder / VARIABLES).open("rb") as file:
        for name, value in state.items():
            index[name] = StoredTensor(offset=file.tell(), shape=value.shape)
            if file.read(value.nbytes) != value.tobytes():
                raise RuntimeError(f"TensorFlow {tf.__version__} has not written {name} in its turn.")
    return index


def _signatures(traced: Trace) -> dict[str, tf.types.experimental.ConcreteFunction]:
    if traced.masks is None:
        return {DEFAULT_SIGNATURE: traced.function}

    def detect(images: tf.Tensor, image_sizes: tf.Tensor) -> dict[str, tf.Tensor]:
        return {name: value for name, value in traced.function(images, image_sizes).items() if name in OUTPUTS}

    default = tf.function(detect, SIGNATURE, autograph=False).get_concrete_function()
    return {DEFAULT_SIGNATURE: default, MAPS_SIGNATURE: traced.function, MASKS_SIGNATURE: traced.masks}
