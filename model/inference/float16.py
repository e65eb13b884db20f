"""A version's network, built again around its weights to compute in float16. Boxes, norms and NMS stay float32."""

from pathlib import Path

import keras

from model.inference.saved_model import CompiledBackend
from model.network.detector import Detector
from model.store import weights
from model.store.manifest import Manifest


def build(folder: Path, manifest: Manifest) -> CompiledBackend:
    state, before = weights.read(folder, manifest), keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16")
    try:
        detector = Detector(manifest.config, len(manifest.classes))
    finally:
        keras.config.set_dtype_policy(before)
    detector.load(state)
    detector.fold()
    return CompiledBackend(detector.with_maps, manifest.config.input.compiled_shapes, detector.masks)
