"""The default model alone, under each runtime and in batches."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.server import photo
from benchmarks.timing import Samples, interleaved, milliseconds, report
from model.imaging import rendering, views
from model.inference.backend import DeviceChoice
from model.inference.loading import load
from model.store.manifest import Manifest, read_manifest


def network_input(manifest: Manifest) -> tuple[np.ndarray, list[tuple[int, int]]]:
    picture = views.decode_for(manifest.config.input, photo(500, 375))
    (view,) = views.plan(manifest.config.input, picture.width, picture.height)
    return rendering.render(picture, view)[None], [view.size]


def run(version: Path, device: DeviceChoice) -> None:
    manifest = read_manifest(version)
    pixels, sizes = network_input(manifest)
    saved = load(version, manifest, "tensorflow", device=device).backend
    exact, rounded = (load(version, manifest, "onnx", precision).backend for precision in ("float32", "int8"))
    times = interleaved(11, *(milliseconds(partial(backend, pixels, sizes)) for backend in (saved, exact, rounded)))
    for name, ours in zip(("float32", "int8"), times[1:], strict=True):
        report(f"`default`, one image, ONNX Runtime in {name}, ms", ours, "TensorFlow", times[0])

    served, counts = saved if device == "gpu" else rounded, (2, 8)
    alone, *together = interleaved(
        5, *(milliseconds(partial(served, pixels.repeat(n, 0), sizes * n)) for n in (1, *counts))
    )
    for count, batches in zip(counts, together, strict=True):
        report(
            f"`default`, an image in a batch of {count}, ms",
            Samples([t / count for t in batches.values]),
            "Alone",
            alone,
        )
