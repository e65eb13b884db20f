"""The one walk from an image to its detections: plan, render, run, merge."""

from collections.abc import Callable, Sequence

import numpy as np

from model.config import InputSpec
from model.imaging import merging, rendering, views
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage
from model.imaging.views import View
from model.inference.backend import Backend


class Walk:
    """For an image of this upright size. A caller that batches runs `views` itself, and hands `merge` the results."""

    def __init__(self, spec: InputSpec, width: int, height: int) -> None:
        self._spec = spec
        self.views = views.plan(spec, width, height)

    def render(self, image: DecodedImage, view: View) -> np.ndarray:
        return rendering.render(image, view)

    def merge(self, results: Sequence[Detections]) -> Detections:
        return merging.merge(self._spec, self.views, results)

    def run(self, infer: Callable[[View], Detections]) -> Detections:
        return self.merge([infer(view) for view in self.views])


def detect(backend: Backend, spec: InputSpec, image: DecodedImage) -> Detections:
    walk = Walk(spec, image.width, image.height)
    return walk.run(lambda view: backend(walk.render(image, view)[None], [view.size])[0])
