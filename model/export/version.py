"""Weights -> a version folder: the SavedModel, its self-test, and the ONNX graph of the same trace."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from model.config import DetectorConfig, InputSpec, Shape
from model.errors import UserError
from model.export import onnx_graph, saved_model
from model.export.draft import Draft, strongest
from model.imaging import images, rendering, views
from model.imaging.detections import unbatch
from model.inference.self_test import require_recurrence, self_test_input
from model.store.manifest import SELF_TEST_IMAGE, BadVersionError, Description


def start_draft(
    state: Mapping[str, np.ndarray], config: DetectorConfig, classes: int, example: images.DecodedImage, folder: Path
) -> Draft:
    """In a new or empty folder. `example` becomes the self-test image.

    An install with no extra serves nothing but ONNX, so there is no draft unless that finds what TensorFlow finds.
    """
    traced = saved_model.trace(state, config, classes)
    graph, folded = onnx_graph.convert(traced.function, traced.variables), saved_model.values(traced)
    mask_graph = onnx_graph.convert(traced.masks, traced.variables) if traced.masks else None
    folder.mkdir(parents=True, exist_ok=True)
    feed = _write_self_test(example, config.input, folder)
    with ThreadPoolExecutor(1) as pool:  # saving keeps only one core busy
        outputs = pool.submit(_run_on_cpu, traced, *feed)
        tensors = saved_model.save(traced, folded, folder)
    self_test = strongest(unbatch(outputs.result())[0])
    if not self_test:
        raise UserError("The model gives no detections at all, whatever the score. Its weights are broken.")
    draft = Draft(folder, config.input, folded, tensors, graph, self_test, mask_graph)
    try:
        require_recurrence(draft.add_float32()(*feed)[0], self_test)
    except BadVersionError as error:
        raise UserError(f"The model's ONNX graph does not work, so no version is made. {error}") from error
    return draft


def resized(draft: Draft, spec: InputSpec, example: images.DecodedImage) -> Draft:
    """The same model for another input. Its graphs take any size, so only its self-test changes."""
    (found,) = draft.backends["float32"](*_write_self_test(example, spec, draft.folder))
    return replace(draft, spec=spec, self_test=strongest(found))


def export(
    state: Mapping[str, np.ndarray], description: Description, example: images.DecodedImage, folder: Path
) -> None:
    """A version without int8, for a model that comes with no images to calibrate on."""
    start_draft(state, description.config, len(description.classes), example, folder).seal(description)


def _write_self_test(example: images.DecodedImage, spec: InputSpec, folder: Path) -> tuple[np.ndarray, list[Shape]]:
    whole = views.plan(spec, example.width, example.height)[0]
    Image.fromarray(rendering.render(example, whole)[: whole.size[0], : whole.size[1]]).save(folder / SELF_TEST_IMAGE)
    return self_test_input(folder, spec)


def _run_on_cpu(traced: saved_model.Trace, *inputs: object) -> dict[str, np.ndarray]:
    with tf.device("CPU"):
        return {name: value.numpy() for name, value in traced.function(*map(tf.constant, inputs)).items()}
