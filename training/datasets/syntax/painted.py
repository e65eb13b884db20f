"""Painted masks, as each tool packs their pixels."""

import base64
import io
import re
from collections.abc import Sequence

import numpy as np
from PIL import Image
from pycocotools import mask as coco

from model.imaging import images

_COCO_TEXT = re.compile(r"([P-o]{0,6}[0-O])+")  # a number is up to seven letters, of which the last is from 0 to O


def of_runs(runs: Sequence[float], height: float, width: float) -> np.ndarray:
    """Row by row, from a run of background. The last run of background may be left out."""
    size = _pixels(height, width)
    if min(runs, default=0) < 0 or sum(runs) > size:
        raise ValueError(f"its runs do not fit its size of {size} pixels")
    lengths = np.array([*runs, size - sum(runs)], int)
    values = np.arange(len(lengths)) % 2 == 1
    values[-1] = False
    return np.repeat(values, lengths)[:size].reshape(int(height), int(width))


def of_coco_text(counts: str, height: float, width: float) -> np.ndarray:
    _pixels(height, width)
    if not _COCO_TEXT.fullmatch(counts):  # pycocotools trusts it
        raise ValueError("its counts are not COCO's run lengths")
    rle = {"size": [int(height), int(width)], "counts": counts}
    mask = np.asarray(coco.decode(rle))
    if np.count_nonzero(mask) != coco.area(rle):
        raise ValueError("its runs do not fit its size")
    return mask


def of_png(text: str) -> np.ndarray:
    """In base64, as LabelMe has it."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as picture:
            _pixels(*picture.size)
            return np.asarray(picture.convert("L"))
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("its mask is no whole PNG") from None


def of_brush(packed: Sequence[float], height: float, width: float) -> np.ndarray:
    """Label Studio's: a stream of bits that holds runs of RGBA values, of which A says what is painted."""
    size = 4 * _pixels(height, width)
    if not all(byte in range(256) for byte in set(packed)):
        raise ValueError("its brush mask is not a list of bytes")
    bits = io.StringIO("".join(f"{int(byte):08b}" for byte in packed))

    def take(count: int) -> int:
        if len(taken := bits.read(count)) < count:
            raise ValueError("its brush mask is cut short")
        return int(taken, 2)

    if take(32) != size:
        raise ValueError(f"its brush mask is not of the stated size, {width:g}x{height:g}")
    value_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    mask, position = np.zeros(size // 4, bool), 0
    while position < size:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            if take(value_bits) >= 128:  # its edges are smoothed
                mask[position // 4 : (position + run) // 4] = True
            position += run
    return mask.reshape(int(height), int(width))


def _pixels(height: float, width: float) -> int:
    if min(height, width) < 1 or height * width > images.MAX_PIXELS:
        raise ValueError(f"its mask cannot be {width:g}x{height:g} pixels")
    return int(height) * int(width)
