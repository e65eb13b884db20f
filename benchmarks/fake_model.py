"""A model that costs no processor time, for measuring the service around it.

`python -m benchmarks.fake_model` is the service, with workers that sleep for as long as a version's manifest says.
"""

import dataclasses
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from PIL import Image

from model.config import DetectorConfig, InputSpec, Shape
from model.files import sha256
from model.imaging.detections import Detections
from model.store.manifest import MANIFEST, ONNX_FILES, SELF_TEST_IMAGE, Expected, Manifest, Provenance

if TYPE_CHECKING:
    from model.inference.backend import Backend
    from model.inference.loading import Loaded

GRAPH = ONNX_FILES["float32"]

# One box, whose right edge is 10 more than the image's first byte.
_GRAPH_TEXT = """
<ir_version: 9, opset_import: ["" : 18]>
fake_model (uint8[B, H, W, 3] images, int32[B, 2] image_sizes)
    => (float[B, 1, 4] boxes, float[B, 1] scores, int32[B, 1] classes, int32[B] count)
    <int64[3] starts = {0, 0, 0}, int64[3] ends = {1, 1, 1}, int64[3] axes = {1, 2, 3}, int64[1] last = {-1},
     float[4] edge = {0, 0, 1, 0}, float[4] base = {0, 0, 10, 50}, float zero = {0}, float score = {SCORE},
     int32 one = {1}>
{
    corner = Slice(images, starts, ends, axes)
    byte = Squeeze(corner, last)
    value = Cast<to = 1>(byte)
    shift = Mul(value, edge)
    boxes = Add(shift, base)
    column = Squeeze(value, last)
    zeros = Mul(column, zero)
    scores = Add(zeros, score)
    classes = Cast<to = 6>(zeros)
    flat = Squeeze(classes, last)
    count = Add(flat, one)
}
"""


def score_of(number: int) -> float:
    """Neighbours differ by less than the self-test allows, so only a checksum tells their graphs apart."""
    return round(0.6 + 0.001 * (number % 30), 3)


def graph(number: int) -> bytes:
    import onnx.parser

    return bytes(onnx.parser.parse_model(_GRAPH_TEXT.replace("SCORE", str(score_of(number)))).SerializeToString())


def build(folder: Path, number: int, seconds_per_image: float = 0, spec: InputSpec | None = None) -> Path:
    """A version that detects a class named for `number`. A service falls back only on one that shares a class."""
    config = DetectorConfig(input=spec or InputSpec())
    folder.mkdir(parents=True)
    (folder / GRAPH).write_bytes(graph(number))
    (folder / "saved_model.pb").touch()
    Image.new("RGB", (32, 32), (100, 100, 100)).save(folder / SELF_TEST_IMAGE)
    manifest = Manifest(
        format=1,
        classes=[f"v{number}", "shared"],
        config=config,
        threshold=0.5,
        metrics={"seconds_per_image": seconds_per_image},
        provenance=Provenance(origin="demo", preset="default"),
        input_shapes=config.input.shapes,
        self_test=[Expected(box=(0, 0, 110, 50), score=score_of(number), class_index=0)],
        files={path.name: sha256(path) for path in folder.iterdir()},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    return folder


def _load_sleeping(folder: Path, manifest: Manifest, *choices: Any) -> "Loaded":
    from model.inference.loading import fastest

    loaded = fastest(folder, manifest, *choices)

    def backend(pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        time.sleep(len(pixels) * manifest.metrics["seconds_per_image"])
        return loaded.backend(pixels, sizes)

    return dataclasses.replace(loaded, backend=cast("Backend", backend))  # nobody asks it for masks


if __name__ == "__main__":
    if sys.argv[1].isdecimal():  # a worker, with its socket
        from app.worker.__main__ import main as work

        work(_load_sleeping)
    else:
        from app.__main__ import main as serve
        from app.worker import handle

        handle.MODULE = "benchmarks.fake_model"
        serve()
