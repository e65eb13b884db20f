"""Weights -> a version folder: SavedModel, weights, self-test and manifest."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
import tensorflow as tf
from PIL import Image

from model.errors import UserError
from model.files import sha256
from model.imaging import images, rendering, views
from model.imaging.detections import unbatch
from model.inference.saved_model import CPU_SIGNATURE, DEFAULT_SIGNATURE
from model.inference.self_test import self_test_input
from model.network.detector import Detector
from model.store.manifest import FORMAT, MANIFEST, SELF_TEST_IMAGE, WEIGHTS, Description, Expected, Manifest

SIGNATURE = [
    tf.TensorSpec([None, None, None, 3], tf.uint8, name="images"),
    tf.TensorSpec([None, 2], tf.int32, name="image_sizes"),
]


def export(
    state: Mapping[str, np.ndarray], description: Description, example: images.DecodedImage, folder: Path
) -> None:
    """Write a version into the new or empty `folder`. `example` becomes its self-test image."""
    spec = description.config.input
    detector = Detector(description.config, len(description.classes))
    detector.load(state)
    detector.fold()

    # Only the variables are tracked. Saving the Keras layers too would trace each of them again.
    module = tf.Module()
    module.weights = [weight.value for weight in detector.weights]
    signatures = {DEFAULT_SIGNATURE: _trace(detector)}
    if description.config.neck != "fused":  # the light presets would gain less than a second graph costs to load
        detector.tune_for_inference_on_cpu()
        signatures[CPU_SIGNATURE] = _trace(detector)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        tf.saved_model.save(module, str(folder), signatures)
    except tf.errors.OpError as error:
        raise UserError(f"Cannot write the model to {folder}: {error.message}") from error
    (folder / WEIGHTS).write_bytes(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in state.items()}))

    whole = views.plan(spec, example.width, example.height)[0]
    Image.fromarray(rendering.render(example, whole)[: whole.size[0], : whole.size[1]]).save(folder / SELF_TEST_IMAGE)
    outputs = signatures[DEFAULT_SIGNATURE](*map(tf.constant, self_test_input(folder, spec)))
    best = unbatch({name: value.numpy() for name, value in outputs.items()})[0].select(slice(5))
    if not len(best.scores):
        raise UserError("The model gives no detections at all, whatever the score. Its weights are broken.")

    manifest = Manifest(
        **dict(description),
        format=FORMAT,
        input_shapes=spec.shapes,
        self_test=[
            Expected(box=box.tolist(), score=float(score), class_index=int(index))
            for box, score, index in zip(*best, strict=True)
        ],
        files={p.relative_to(folder).as_posix(): sha256(p) for p in sorted(folder.rglob("*")) if p.is_file()},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1), "utf-8")


def _trace(detector: Detector) -> tf.types.experimental.ConcreteFunction:
    serve = tf.function(lambda images, image_sizes: detector(images, image_sizes), SIGNATURE, autograph=False)
    return serve.get_concrete_function()
