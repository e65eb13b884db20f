"""A detector as one LiteRT file of built-in operators, for one image of a fixed shape."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import tensorflow as tf

from model.config import MASK_PREFIX, Shape
from model.export import saved_model
from model.store.manifest import Description

METADATA = "metadata.json"


def convert(
    state: Mapping[str, np.ndarray], description: Description, shape: Shape, int8: bool, metadata: Mapping[str, object]
) -> bytes:
    """With `int8` the weights are bytes, and the runtime rounds each layer's input as it comes."""
    signature = [tf.TensorSpec([1, *shape, 3], tf.uint8, "images"), tf.TensorSpec([1, 2], tf.int32, "image_sizes")]
    state = {name: value for name, value in state.items() if not name.startswith(MASK_PREFIX)}
    traced = saved_model.trace(state, replace(description.config, masks=False), len(description.classes), signature)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced.function], saved_model.module_of(traced))
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
    content = io.BytesIO(converter.convert())
    with zipfile.ZipFile(content, "a") as archive:  # LiteRT's own way to carry files: an archive after the model
        archive.writestr(zipfile.ZipInfo(METADATA), json.dumps(metadata))
    return content.getvalue()
