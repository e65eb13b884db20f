"""Making objects in a picture unrecognisable."""

import math

import numpy as np
import shapely
from PIL import Image, ImageDraw

from model.imaging.detections import Detections

# An object is averaged down to so many cells along its longer side. What is averaged away cannot be sharpened back.
_CELLS, _SMALLEST_CELL = 5, 8
_MARGIN, _LEAST_MARGIN = 0.04, 2  # of the longer side, and in pixels: outlines and boxes miss hair and edges
_DOUBT = 0.1  # what has this chance of being the object is hidden too


def blurred(original: Image.Image, *found: Detections) -> Image.Image:
    """A copy. Each object is hidden within its outline, or else its box."""
    image = original.copy()
    image.info = {}  # EXIF can hold a small copy of the picture
    for box, outline in (
        pair for each in found for pair in zip(each.boxes.tolist(), each.outlines(_DOUBT), strict=True)
    ):
        side = max(box[2] - box[0], box[3] - box[1])
        covered = (outline or shapely.box(*box)).buffer(max(_LEAST_MARGIN, _MARGIN * side), quad_segs=2)
        if not covered:
            continue
        corners = np.r_[np.floor(covered.bounds[:2]), np.ceil(covered.bounds[2:])].clip(0, image.size * 2)
        left, top, right, bottom = corners.astype(int).tolist()
        size = right - left, bottom - top
        if 0 in size:
            continue
        cell = max(_SMALLEST_CELL, max(size) / _CELLS)
        cells = math.ceil(size[0] / cell), math.ceil(size[1] / cell)
        coarse = image.resize(cells, Image.Resampling.BOX, (left, top, right, bottom))
        where = Image.new("1", size)
        for part in shapely.get_parts(covered):  # with its holes: one may be a face that the outline missed
            ImageDraw.Draw(where).polygon((shapely.get_coordinates(part.exterior) - (left, top)).ravel().tolist(), 1)
        image.paste(coarse.resize(size, Image.Resampling.BILINEAR), (left, top), where)
    return image
