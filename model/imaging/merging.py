"""From the detections in each view of an image to those in the image."""

from collections.abc import Sequence

import numpy as np

from model.config import InputSpec
from model.imaging.detections import Detections, areas, shared_areas
from model.imaging.views import View, smallest_in_whole_view, tiling_of

_INWARD = np.array([1, 1, -1, -1])
_EDGE = 3  # network pixels: a box this near a tile's inner edge has been cut by it
_DUPLICATE_IOU = 0.5
_INSIDE = 0.8  # of a box's area
_NEARLY = 0.8  # of a score


def merge(spec: InputSpec, views: Sequence[View], results: Sequence[Detections]) -> Detections:
    """One picture's detections, in its own pixels, from those in each of its views."""
    placed = [found._replace(boxes=view.to_picture(found.boxes)) for view, found in zip(views, results, strict=True)]
    if len(views) == 1 or not (tiling := tiling_of(spec, *views[0].crop[2:])):
        return placed[0]
    whole, *tiles = placed
    overlap = tiling.overlap / tiling.scale
    parts = [whole.select((whole.boxes[:, 2:] - whole.boxes[:, :2]).max(1) >= smallest_in_whole_view(spec))]
    parts += [f.select(_belongs(f.boxes, v, views[0], overlap)) for v, f in zip(views[1:], tiles, strict=True)]
    source = np.repeat(np.arange(len(parts)), [len(part.scores) for part in parts])
    joined = Detections(*(np.concatenate(column) for column in zip(*parts, strict=True) if column[0] is not None))
    order = np.lexsort((source == 0, -joined.scores))  # on equal scores, a tile's box is the more exact
    return _without_duplicates(joined.select(order), source[order], views)


def _belongs(boxes: np.ndarray, tile: View, whole: View, overlap: float) -> np.ndarray:
    """False for a box that an inner edge cuts, or whose centre is so near one that the next tile sees it better."""
    crop = np.array(tile.crop)
    inner = np.abs(crop - whole.crop) > 0.5
    centres = np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2)
    clear = ((boxes - crop) * _INWARD > _EDGE / tile.zoom) & ((centres - crop) * _INWARD > 0.35 * overlap)
    return np.asarray((clear | ~inner).all(1))


def _without_duplicates(found: Detections, source: np.ndarray, views: Sequence[View]) -> Detections:
    """Greedy NMS between views. A box is only compared with those that reach its view, to keep the cost linear.

    A box inside one that is better, or nearly as good, is a part of that object, such as its legs. That is unless its
    own view showed the whole object, and still told the two apart.
    """
    boxes, crops = found.boxes, np.array([view.crop for view in views])[source]
    area = areas(boxes)
    rivals = [
        np.flatnonzero((boxes[:, :2] < view.crop[2:]).all(1) & (boxes[:, 2:] > view.crop[:2]).all(1) & (source != n))
        for n, view in enumerate(views)
    ]
    keep = np.ones(len(boxes), bool)
    for index, box in enumerate(boxes):
        if not keep[index]:
            continue
        others = rivals[source[index]]
        others = others[(others > index) & (found.classes[others] == found.classes[index])]
        shared = shared_areas(box[None], boxes[others])[0]
        is_same = shared > _DUPLICATE_IOU * (area[index] + area[others] - shared)
        are_parts = (shared > _INSIDE * area[others]) & _cut(box, crops[others])
        are_wholes = (shared > _INSIDE * area[index]) & _cut(boxes[others], crops[index]) & ~is_same & keep[others]
        if (found.scores[others[are_wholes]] > _NEARLY * found.scores[index]).any():
            keep[index] = False
        else:
            keep[others[is_same | are_parts]] = False
    return found.select(keep)


def _cut(boxes: np.ndarray, crops: np.ndarray) -> np.ndarray:
    return np.asarray(((boxes - crops) * _INWARD < -1).any(-1))
