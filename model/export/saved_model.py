"""A detector as one trace, and that as a SavedModel."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from model.config import DetectorConfig
from model.errors import UserError
from model.inference.saved_model import DEFAULT_SIGNATURE
from model.network.detector import Detector
from model.store.manifest import VARIABLES, StoredTensor

SIGNATURE = [
    tf.TensorSpec([None, None, None, 3], tf.uint8, name="images"),
    tf.TensorSpec([None, 2], tf.int32, name="image_sizes"),
]


class Trace(NamedTuple):
    function: tf.types.experimental.ConcreteFunction
    variables: dict[str, tf.Variable]  # by the weight's name, with the batch norms folded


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
        serve = tf.function(lambda images, image_sizes: detector(images, image_sizes), signature, autograph=False)
        return Trace(serve.get_concrete_function(), detector.variables_by_name())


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
            tf.saved_model.save(module_of(traced), str(folder), {DEFAULT_SIGNATURE: traced.function})
    except tf.errors.OpError as error:
        raise UserError(f"Cannot write the model to {folder}: {error.message}") from error
    index = {}
    with (folder / VARIABLES).open("rb") as file:
        for name, value in state.items():
            index[name] = StoredTensor(offset=file.tell(), shape=value.shape)
            if file.read(value.nbytes) != value.tobytes():
                raise RuntimeError(f"TensorFlow {tf.__version__} has not written {name} in its turn.")
    return index
