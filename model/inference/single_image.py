"""From one decoded image to its detections: plan its views, render them, run them, merge."""

from collections.abc import Callable, Sequence

import numpy as np

from model.config import InputSpec, Shape
from model.imaging import merging, outlines, rendering, views
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage
from model.imaging.outlines import Outline
from model.inference.backend import Backend


def detect(
    run: Callable[[np.ndarray, Sequence[Shape]], list[Detections]], spec: InputSpec, image: DecodedImage
) -> Detections:
    """`run` is a backend, or as much of one."""
    planned = views.plan(spec, image.width, image.height)
    results = [run(rendering.render(image, view)[None], [view.size])[0] for view in planned]
    return merging.merge(spec, planned, results)


def outline(backend: Backend, spec: InputSpec, image: DecodedImage, boxes: np.ndarray) -> list[Outline]:
    """Of whatever lies in each of the boxes [K, 4]. Each is seen in a tile that holds it whole, if there is one."""
    planned = views.plan(spec, image.width, image.height)
    boxes = np.reshape(boxes, (-1, 4)).clip(0, [image.width, image.height] * 2)
    margins = ((boxes[:, None] - [view.crop for view in planned]) * [1, 1, -1, -1]).min(-1)  # [K, V]
    margins[:, 0] = -1e-3  # the whole view is for those that no tile holds
    best = margins.argmax(1)

    def in_view(number: int) -> dict[int, Outline]:
        view, rows = planned[number], np.flatnonzero(best == number)
        pixels, given = rendering.render(image, view)[None], view.to_network(boxes[rows])
        ((_, grids),) = backend.with_masks(pixels, [view.size], lambda *_: given)
        return dict(zip(rows.tolist(), outlines.from_grids(grids, boxes[rows]), strict=True))

    found = {row: each for number in np.unique(best) for row, each in in_view(number).items()}
    return [found[row] for row in range(len(boxes))]
