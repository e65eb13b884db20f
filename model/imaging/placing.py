"""Where a box's caption goes, so that captions cover neither each other nor most of any box."""

import numpy as np

from model.imaging.detections import areas, shared_areas


class Layout:
    def __init__(self, size: tuple[int, int], boxes: np.ndarray) -> None:
        self._size, self._boxes = np.array(size), boxes
        self._taken, self._spare = np.zeros((0, 4)), areas(boxes) / 2  # what captions may still cover of each box

    def place(self, box: np.ndarray, width: float, height: float) -> np.ndarray | None:
        """The first free place: above the box, inside it, or below. It is then taken."""
        lefts = box[0], box[2] - width, (box[0] + box[2] - width) / 2
        tops = box[1] - height, box[1], box[3] - height, box[3], box[1] + height, box[3] - 2 * height
        size = np.ceil([width, height])
        corners = np.array([(left, top) for top in tops[: 6 if box[3] - box[1] > 3 * height else 4] for left in lefts])
        corners = np.minimum(corners, self._size - size).clip(0).round()
        places = np.hstack([corners, corners + size])
        around = np.hstack([corners.min(0), corners.max(0) + size])[None]
        taken, near = (shared_areas(around, each)[0] > 0 for each in (self._taken, self._boxes))
        covered = shared_areas(places, self._boxes[near])
        is_free = ~shared_areas(places, self._taken[taken]).any(1) & (covered <= self._spare[near]).all(1)
        if not is_free.any():
            return None
        self._spare[near] -= covered[first := is_free.argmax()]
        self._taken = np.vstack([self._taken, places[first]])
        return np.asarray(places[first])
