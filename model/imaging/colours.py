"""Pixels of any mode and depth -> 8-bit RGB. A piece at a time, so that the result is the only whole copy."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

Box = tuple[int, int, int, int]

PIECE_PIXELS = 1 << 17


def pieces(image: Image.Image) -> Iterator[Box]:
    across = min(image.width, PIECE_PIXELS)
    down = PIECE_PIXELS // across
    for top in range(0, image.height, down):
        for left in range(0, image.width, across):
            yield left, top, min(left + across, image.width), min(top + down, image.height)


def to_rgb(image: Image.Image) -> Image.Image:
    """Transparent pixels are laid over white."""
    if image.mode.startswith(("I", "F")):
        return _to_eight_bits(lambda box: np.asarray(image.crop(box)), Image.new("RGB", image.size), image.mode == "F")
    if image.mode == "RGB" and not image.has_transparency_data:
        return image
    page = Image.new("RGB", image.size, "white")
    for box in pieces(image):
        piece = image.crop(box).convert("RGBA" if image.has_transparency_data else "RGB")
        page.paste(piece, box, piece if image.has_transparency_data else None)
    return page


def uses_high_bit(image: Image.Image) -> bool:
    return any(np.asarray(image.crop(box)).max() >= 128 for box in pieces(image))


def join_bytes(high: Image.Image, low: Image.Image) -> Image.Image:
    """16-bit colour from its two halves. The result is written over `high`."""
    return _to_eight_bits(lambda box: np.asarray(high.crop(box), np.uint16) << 8 | np.asarray(low.crop(box)), high)


def _to_eight_bits(read: Callable[[Box], np.ndarray], result: Image.Image, is_float: bool = False) -> Image.Image:
    """Scale by the bits in use: sensors store 10, 12 or 14 bits in 16."""

    def finite(box: Box) -> np.ndarray:
        return np.nan_to_num(read(box).astype(np.float32), copy=False, posinf=0, neginf=0)

    ranges = np.array([(values.min(), values.max()) for values in map(finite, pieces(result))])
    floor = min(ranges.min(), 0)
    peak = float(ranges.max()) - float(floor)
    gain = 255 / (1 if is_float and peak <= 1 else 2 ** max(1, int(peak).bit_length()) - 1)
    for box in pieces(result):
        result.paste(Image.fromarray(np.rint((finite(box) - floor) * gain).clip(0, 255).astype(np.uint8)), box)
    return result
