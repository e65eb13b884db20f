"""What an object looks like: its mean colours from top to bottom."""

import numpy as np
from PIL import Image

SHAPE = _STRIPES, _ = 6, 3
ALIKE = 0.8  # the most `difference` between two sightings that are taken for one object by their looks

_SAMPLES = 5
_LEVELS = 15.0  # a difference grows ever more slowly past that many of 255, since a stripe may be hidden


def of(image: Image.Image, boxes: np.ndarray) -> np.ndarray:
    """[N, stripes, 3], down the middle half of each box, where the object is and not its background."""
    size, samples = (_SAMPLES, _STRIPES * _SAMPLES), []
    for xmin, ymin, xmax, ymax in boxes.clip(0, image.size * 2).tolist():
        quarter = (xmax - xmin) / 4
        samples.append(image.resize(size, Image.Resampling.NEAREST, (xmin + quarter, ymin, xmax - quarter, ymax)))
    pixels = np.frombuffer(b"".join(sample.tobytes() for sample in samples), np.uint8)
    return np.asarray(pixels.reshape(-1, _STRIPES, _SAMPLES**2, 3).mean(2, np.float32))


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row: 0 for the same colours, and nearly 3 for black and white."""
    return np.asarray(np.log1p(np.abs(first - second).mean(2) / _LEVELS).mean(1))
