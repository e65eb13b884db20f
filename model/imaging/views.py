"""How the network sees an image: one view of the whole, and tiles if the model asks for them or the image is long."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from model.config import InputSpec, Shape, Tiling
from model.imaging import images

_WIDEST = 16 / 9  # of the input's shapes
_LEAST_GAIN = 1.5  # in scale, for which a long picture is worth its tiles
_MOST_TILES_ALONG = 32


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


def tiling_of(spec: InputSpec, width: float, height: float) -> Tiling | None:
    """The model's own, or one row of tiles along a long picture. Converted models see only what torchvision shows."""
    whole = spec.scale(width, height)
    if spec.tiling or not spec.tiles_along or spec.resampling != "smooth":
        return spec.tiling if spec.tiling and whole < 0.9 * spec.tiling.scale else None
    breadth, overlap = min(spec.short_side, spec.long_side / _WIDEST), spec.short_side // 2
    longest = spec.long_side + (_MOST_TILES_ALONG - 1) * (spec.long_side - overlap) - 1
    scale = min(1, breadth / min(width, height), longest / max(width, height))
    return Tiling(scale, overlap) if scale >= _LEAST_GAIN * whole else None


def finest_scale(spec: InputSpec, width: int, height: int) -> float:
    """The largest scale at which any view sees a picture of this size."""
    tiling = spec.tiling or tiling_of(spec, width, height)
    return max(spec.scale(width, height), tiling.scale if tiling else 0)


def decoding_scale(spec: InputSpec, width: int, height: int) -> float:
    """How small a JPEG may be decoded. That smooths it."""
    return finest_scale(spec, width, height) if spec.resampling == "smooth" else 1


def decode_for(spec: InputSpec, data: bytes, directory: int = 0) -> images.DecodedImage:
    return images.decode(data, partial(decoding_scale, spec), directory=directory, rule=spec.contrast)


def plan(spec: InputSpec, width: int, height: int) -> list[View]:
    """The view of the whole picture, then its tiles, if any."""

    def view(xmin: float, ymin: float, across: float, down: float, scale: float) -> View:
        smooth = spec.resampling == "smooth"
        rows, columns = (max(1, round(side * scale) if smooth else int(side * scale)) for side in (down, across))
        crop = xmin, ymin, min(xmin + across, width), min(ymin + down, height)
        return View(crop, (rows, columns), spec.padded(rows, columns), smooth)

    whole = view(0, 0, width, height, spec.scale(width, height))
    if not (tiling := tiling_of(spec, width, height)):
        return [whole]
    across, down = spec.long_side / tiling.scale, spec.short_side / tiling.scale
    if height > width and not spec.tiling:
        across, down = down, across
    overlap = tiling.overlap / tiling.scale
    lefts, tops = _starts(width, across, overlap), _starts(height, down, overlap)
    if spec.tiling and len(lefts) * len(tops) * across * down > max(images.MAX_PIXELS, 16 * width * height):
        raise images.ImageTooLargeError(
            f"is too thin for tiles ({width}x{height}): they would be all padding. Cut it up."
        )
    across, down = min(across, width), min(down, height)
    return [whole, *(view(x, y, across, down, tiling.scale) for y in tops.tolist() for x in lefts.tolist())]


def _starts(length: int, tile: float, overlap: float) -> np.ndarray:
    return (
        np.linspace(0, length - tile, math.ceil((length - tile) / (tile - overlap)) + 1)
        if length > tile
        else np.zeros(1)
    )


def smallest_in_whole_view(spec: InputSpec) -> float:
    """In picture pixels. Any object smaller than the tiles' overlap lies whole in a tile, and is left to it."""
    return 0.7 * spec.tiling.overlap / spec.tiling.scale if spec.tiling else 0
