import tracemalloc
from types import SimpleNamespace

import numpy as np
from PIL import Image

from model.config import InputSpec, Tiling
from model.imaging.detections import Detections
from model.imaging.images import ImageTooLargeError
from model.imaging.inputs import Input
from model.inference.filtering import Filter
from model.inference.streaming import predict_all

NOTHING = Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int32))
MODEL = SimpleNamespace(config=SimpleNamespace(input=InputSpec(tiling=Tiling(1, 128))), classes=["a"])


def search(*sizes):
    """The results, and the number of views that the model saw."""
    seen = []
    loaded = SimpleNamespace(gpu=False, backend=lambda _, sizes: seen.extend(sizes) or [NOTHING] * len(sizes))
    inputs = [Input("strip", Image.new("RGB", size)) for size in sizes]
    return [result for _, result in predict_all(loaded, MODEL, inputs, Filter(0.5))], len(seen)


def test_tiles_are_not_all_held_at_once():
    tracemalloc.start()
    _, seen = search((100_000, 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert seen > 250
    assert peak < 20 * 288 * 512 * 3


def test_an_image_that_is_too_thin_for_tiles_fails_alone():
    (thin, ordinary), _ = search((1_000_000, 1), (64, 48))
    assert isinstance(thin, ImageTooLargeError)
    assert ordinary.width == 64
