"""The default model beside the time that its multiplications alone would take."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.server import photo
from benchmarks.timing import Samples, interleaved, milliseconds, report, state
from model.imaging import rendering, views
from model.inference.saved_model import SavedModelBackend
from model.network.detector import Detector
from model.store.manifest import Manifest, read_manifest

_SIDE = 2048


def flops(manifest: Manifest, shape: tuple[int, int]) -> int:
    """Of the convolutions and matrix products for one image."""
    call = tf.function(Detector(manifest.config, len(manifest.classes)).call, autograph=False)
    graph = call.get_concrete_function(tf.TensorSpec([1, *shape, 3], tf.uint8), tf.TensorSpec([1, 2], tf.int32)).graph
    products = (op for op in graph.get_operations() if op.type in ("Conv2D", "MatMul"))
    return sum(2 * op.outputs[0].shape.num_elements() * op.inputs[1].shape[:-1].num_elements() for op in products)


def network_input(manifest: Manifest) -> tuple[np.ndarray, list[tuple[int, int]]]:
    picture = views.decode_for(manifest.config.input, photo(500, 375))
    (view,) = views.plan(manifest.config.input, picture.width, picture.height)
    return rendering.render(picture, view)[None], [view.size]


def run(version: Path, device: str) -> None:
    manifest, detector = read_manifest(version), SavedModelBackend(version, compiled=device == "gpu")
    pixels, sizes = network_input(manifest)
    work, matrix = flops(manifest, pixels.shape[1:3]), tf.random.normal([_SIDE, _SIDE])
    multiply = milliseconds(lambda: (tf.matmul(matrix, matrix), tf.test.experimental.sync_devices()))
    ours, product = interleaved(15, milliseconds(lambda: detector(pixels, sizes)), multiply)
    floor = Samples([time * work / (2 * _SIDE**3) for time in product.values])
    what = f"`default`, one image, beside its {work / 1e9:.1f} GFLOP at the matmul rate, ms"
    report(what, ours, floor, ours.median / floor.median, most=1.2)
    state("Matmul rate, GFLOP/s", Samples([2 * _SIDE**3 / time / 1e6 for time in product.values]))
    counts = (2, 4, 8)
    batches = [milliseconds(lambda n=n: detector(pixels.repeat(n, 0), sizes * n)) for n in (1, *counts)]  # type: ignore[misc]
    alone, *together = interleaved(3, *batches)
    for count, times in zip(counts, together, strict=True):
        each = Samples([time / count for time in times.values])
        report(f"`default`, ms an image in a batch of {count}, beside alone", each, alone, each.median / alone.median)
