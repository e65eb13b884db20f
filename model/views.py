"""From a picture to network inputs, and from the network's boxes back to the picture.

A picture is seen through one view of the whole, and through overlapping tiles if its model asks for them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from model import images
from model.config import InputSpec, Shape

_EDGE = 3  # network pixels: a box this near a tile's inner edge has been cut by it
_DUPLICATE_IOU = 0.5


@dataclass(frozen=True, slots=True)
class View:
    crop: tuple[float, float, float, float]  # in the picture's pixels
    size: Shape  # of the crop once resized
    shape: Shape  # once padded
    smooth: bool = True  # whether shrinking averages all the pixels that it merges

    @property
    def zoom(self) -> np.ndarray:
        """Network pixels per picture pixel, for each coordinate of a box."""
        xmin, ymin, xmax, ymax = self.crop
        return np.tile([self.size[1] / (xmax - xmin), self.size[0] / (ymax - ymin)], 2)

    def to_network(self, boxes: np.ndarray) -> np.ndarray:
        return np.asarray((boxes - np.tile(self.crop[:2], 2)) * self.zoom, np.float32)

    def to_picture(self, boxes: np.ndarray) -> np.ndarray:
        moved = boxes / self.zoom + np.tile(self.crop[:2], 2)
        return np.asarray(moved.clip(np.tile(self.crop[:2], 2), np.tile(self.crop[2:], 2)), np.float32)


class Found(NamedTuple):
    """The detections in one image, by falling score."""

    boxes: np.ndarray  # [D, 4]
    scores: np.ndarray  # [D]
    classes: np.ndarray  # [D]

    def select(self, which: np.ndarray | slice) -> "Found":
        return Found(self.boxes[which], self.scores[which], self.classes[which])


def unbatch(outputs: Mapping[str, np.ndarray]) -> list[Found]:
    """Split the serving signature's outputs by image."""
    rows = zip(outputs["boxes"], outputs["scores"], outputs["classes"], outputs["count"], strict=True)
    return [Found(boxes[:count], scores[:count], classes[:count]) for boxes, scores, classes, count in rows]


def finest_scale(spec: InputSpec, width: int, height: int) -> float:
    """The largest scale at which any view sees a picture of this size."""
    return max(spec.scale(width, height), spec.tiling.scale if spec.tiling else 0)


def decoding_scale(spec: InputSpec, width: int, height: int) -> float:
    """How small a JPEG may be decoded. That smooths it."""
    return finest_scale(spec, width, height) if spec.resampling == "smooth" else 1


def decode_for(spec: InputSpec, data: bytes) -> images.Picture:
    return images.decode(data, partial(decoding_scale, spec))


def plan(spec: InputSpec, width: int, height: int) -> list[View]:
    """The view of the whole picture, then its tiles, if any."""

    def view(xmin: float, ymin: float, across: float, down: float, scale: float) -> View:
        smooth = spec.resampling == "smooth"
        rows, columns = (max(1, round(side * scale) if smooth else int(side * scale)) for side in (down, across))
        crop = xmin, ymin, min(xmin + across, width), min(ymin + down, height)
        return View(crop, (rows, columns), spec.padded(rows, columns), smooth)

    whole = view(0, 0, width, height, spec.scale(width, height))
    if spec.tiling is None or spec.scale(width, height) >= 0.9 * spec.tiling.scale:
        return [whole]
    scale, overlap = spec.tiling.scale, spec.tiling.overlap / spec.tiling.scale
    across, down = min(spec.long_side / scale, width), min(spec.short_side / scale, height)
    tiles = [(x, y) for y in _starts(height, down, overlap) for x in _starts(width, across, overlap)]
    return [whole, *(view(x, y, across, down, scale) for x, y in tiles)]


def _starts(length: int, tile: float, overlap: float) -> list[float]:
    steps = math.ceil((length - tile) / (tile - overlap)) if length > tile else 0
    return [float(start) for start in np.linspace(0, length - tile, steps + 1)]


def render(picture: images.Picture, view: View, flip: bool = False) -> np.ndarray:
    """The network's input for a view: uint8 [H, W, 3]."""
    source = picture.pixels
    reduction = np.tile([source.width / picture.width, source.height / picture.height], 2)
    xmin, ymin, xmax, ymax = np.minimum(view.crop * reduction, source.size * 2)
    crop = xmin, ymin, xmax, ymax
    if view.smooth:
        resized = np.asarray(source.resize(view.size[::-1], Image.Resampling.BILINEAR, crop, reducing_gap=3))
    else:
        resized = _interpolate(source, view.size, crop)
    padded = np.zeros((*view.shape, 3), np.uint8)
    padded[: view.size[0], : view.size[1]] = resized[:, :: -1 if flip else 1]
    return padded


def _interpolate(source: Image.Image, size: Shape, crop: tuple[float, float, float, float]) -> np.ndarray:
    """Each pixel from its four nearest only. Pillow's resize cannot do that, and its transform rounds down."""
    left, top = int(crop[0]), int(crop[1])
    pixels = np.asarray(source.crop((left, top, math.ceil(crop[2]), math.ceil(crop[3]))))
    for count, start, end in ((size[0], crop[1] - top, crop[3] - top), (size[1], crop[0] - left, crop[2] - left)):
        position = (start + (np.arange(count) + 0.5) * (end - start) / count - 0.5).clip(0, len(pixels) - 1)
        low = position.astype(int)
        share = (position - low).astype(np.float32)[:, None, None]
        pixels = (pixels[low] * (1 - share) + pixels[np.minimum(low + 1, len(pixels) - 1)] * share).swapaxes(0, 1)
    return np.asarray(np.rint(pixels), np.uint8)


def smallest_in_whole_view(spec: InputSpec) -> float:
    """In picture pixels. Any object smaller than the tiles' overlap lies whole in a tile, and is left to it."""
    return 0.7 * spec.tiling.overlap / spec.tiling.scale if spec.tiling else 0


def merge(spec: InputSpec, views: Sequence[View], results: Sequence[Found]) -> Found:
    """One picture's detections, in its own pixels, from those in each of its views."""
    placed = [found._replace(boxes=view.to_picture(found.boxes)) for view, found in zip(views, results, strict=True)]
    if spec.tiling is None or len(views) == 1:
        return placed[0]
    whole, *tiles = placed
    overlap = spec.tiling.overlap / spec.tiling.scale
    parts = [whole.select((whole.boxes[:, 2:] - whole.boxes[:, :2]).max(1) >= smallest_in_whole_view(spec))]
    parts += [f.select(_belongs(f.boxes, v, views[0], overlap)) for v, f in zip(views[1:], tiles, strict=True)]
    source = np.repeat(np.arange(len(parts)), [len(part.scores) for part in parts])
    joined = Found(*(np.concatenate(column) for column in zip(*parts, strict=True)))
    order = np.lexsort((source == 0, -joined.scores))  # on equal scores, a tile's box is the more exact
    return _without_duplicates(joined.select(order), source[order], views)


def _belongs(boxes: np.ndarray, tile: View, whole: View, overlap: float) -> np.ndarray:
    """False for a box that an inner edge cuts, or whose centre is so near one that the next tile sees it better."""
    crop, inward = np.array(tile.crop), np.array([1, 1, -1, -1])
    inner = np.abs(crop - whole.crop) > 0.5
    centres = np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2)
    clear = ((boxes - crop) * inward > _EDGE / tile.zoom) & ((centres - crop) * inward > 0.35 * overlap)
    return np.asarray((clear | ~inner).all(1))


def _without_duplicates(found: Found, source: np.ndarray, views: Sequence[View]) -> Found:
    """Greedy NMS between views. A box is only compared with those that reach its view, to keep the cost linear."""
    boxes = found.boxes
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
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
        shared = (np.minimum(boxes[others, 2:], box[2:]) - np.maximum(boxes[others, :2], box[:2])).clip(0).prod(1)
        keep[others[shared > _DUPLICATE_IOU * (areas[others] + areas[index] - shared)]] = False
    return found.select(keep)


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[N, 4], [M, 4] -> [N, M]"""
    a, b = first[:, None], second[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))
