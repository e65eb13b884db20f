"""Pixels of any mode -> 8-bit RGB. A piece at a time, so that the result is the only whole copy."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from model.config import Contrast
from model.imaging import contrast

PIECE_PIXELS = 1 << 16


def pieces(width: int, height: int) -> Iterator[contrast.Box]:
    across = min(width, PIECE_PIXELS)
    down = PIECE_PIXELS // across
    for top in range(0, height, down):
        for left in range(0, width, across):
            yield left, top, min(left + across, width), min(top + down, height)


def to_rgb(image: Image.Image, rule: Contrast) -> Image.Image:
    """Transparent pixels are laid over white."""
    if image.mode == "RGB" and not image.has_transparency_data:
        return image
    page = Image.new("RGB", image.size, "white")
    if image.mode.startswith(("I", "F")):
        dtype = np.dtype(np.float32 if image.mode == "F" else np.uint16)
        grey = contrast.Raster(lambda: ((b, np.array(image.crop(b))[..., None]) for b in pieces(*image.size)), dtype, 1)
        return contrast.paint(grey, rule, page)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    peaks = (np.asarray(image.crop(box).convert(mode))[..., -1].max() for box in pieces(*image.size))
    has_alpha = mode == "RGBA" and any(peak >= contrast.NEARLY_OPAQUE * 255 for peak in peaks)
    for box in pieces(*image.size):
        piece = image.crop(box).convert(mode)
        page.paste(piece, box, piece if has_alpha else None)
    return page
