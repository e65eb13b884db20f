"""From a view of an image to the network's input."""

import math

import numpy as np
from PIL import Image

from model.config import Shape
from model.imaging import images
from model.imaging.views import View


def render(picture: images.DecodedImage, view: View) -> np.ndarray:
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
    padded[: view.size[0], : view.size[1]] = resized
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
