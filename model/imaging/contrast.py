"""Deep samples -> 8 bits. A piece at a time, so that the result is the only whole copy."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from model.config import Contrast

Box = tuple[int, int, int, int]

# A band is alpha only if some pixel has this share of full opacity. Screen grabs leave it 0, and tifffile calls any
# fourth band alpha, even 12 bits of infrared.
NEARLY_OPAQUE = 0.9
_SAMPLED_TRIPLES = 1 << 15
_NOISE_LEVELS = 5  # of 255: how strong a stretch may make the noise
_NOISE_QUARTILE = 0.78  # the lower quartile of |a - 2b + c| in Gaussian noise of deviation 1


class Raster(NamedTuple):
    """An image's samples as they are stored."""

    pieces: Callable[[], Iterable[tuple[Box, np.ndarray]]]  # each [H, W, C]: grey or RGB, then alpha if there is one
    dtype: np.dtype
    bands: int  # C
    no_data: float | None = None
    inverted: bool = False  # the lowest value is white

    @property
    def colours(self) -> int:
        return 1 if self.bands < 3 else 3

    @property
    def full_scale(self) -> float:
        return 1.0 if self.dtype.kind == "f" else 256.0**self.dtype.itemsize - 1


@np.errstate(all="ignore")  # floats can be infinite, and no-data is often the largest that there is
def paint(raster: Raster, rule: Contrast, result: Image.Image) -> Image.Image:
    """`result` is RGB, with alpha if the raster has it. No-data is black."""
    black, white, opaque = 0.0, 255.0, _opaque(raster)
    if not opaque:
        stored, bands = raster.pieces, raster.colours
        raster = raster._replace(pieces=lambda: ((box, samples[..., :bands]) for box, samples in stored()), bands=bands)
    is_deep = raster.dtype != np.uint8
    if is_deep and rule == "bits":
        black, white = _bits_in_use(raster)
    elif is_deep:
        black, white = _range_in_use(raster, _triples(raster, _sample(raster, result.width * result.height)))
    if raster.inverted and (rule == "range" or not is_deep):
        black, white = white, black
    for box, samples in raster.pieces():
        values = _valid(raster, samples) if is_deep and rule == "range" else _finite(raster, samples)
        colour = _levels(np.rint((values - black) * (255 / (white - black))))
        if opaque:
            alpha = _levels(samples[..., raster.colours :] * (256 / opaque))
        else:
            alpha = np.full((*samples.shape[:2], len(result.mode) - 3), 255, np.uint8)
        levels = np.dstack([colour] * (3 // raster.colours) + [alpha])
        result.paste(Image.frombytes(result.mode, samples.shape[1::-1], levels.tobytes()), box)
    return result


def _opaque(raster: Raster) -> float | None:
    """The value of full opacity, if it has alpha. Mapping tools write 8-bit alpha beside deep bands."""
    if raster.bands == raster.colours:
        return None
    peak = max(np.fmax(samples[..., -1], 0).max() for _, samples in raster.pieces())
    full = (
        255
        if 1 < peak <= 255 and raster.dtype.itemsize > 1
        else 1
        if raster.dtype.kind == "f"
        else np.iinfo(raster.dtype).max
    )
    return full if peak >= NEARLY_OPAQUE * full else None


def _levels(values: np.ndarray) -> np.ndarray:
    """NaN is 0."""
    return np.asarray(np.fmax(values, 0).clip(max=255), np.uint8)


def _finite(raster: Raster, samples: np.ndarray) -> np.ndarray:
    return np.nan_to_num(samples[..., : raster.colours].astype(np.float32), copy=False, posinf=0, neginf=0)


def _valid(raster: Raster, samples: np.ndarray) -> np.ndarray:
    colour = samples[..., : raster.colours]
    return np.where(colour == raster.no_data, np.nan, colour.astype(np.float64))


def _whole_scale(raster: Raster) -> tuple[float, float]:
    """Of 16-bit colour, this keeps the high byte."""
    return (127.5, 65407.5) if raster.dtype == np.uint16 and raster.bands > 1 else (0, raster.full_scale)


def _bits_in_use(raster: Raster) -> tuple[float, float]:
    """Black and white, if a sensor stores 10, 12 or 14 bits in 16."""
    ranges = np.array([(values.min(), values.max()) for values in (_finite(raster, s) for _, s in raster.pieces())])
    floor = min(float(ranges.min()), 0)
    peak = float(ranges.max()) - floor
    if raster.dtype == np.uint16 and raster.bands > 1 and (peak >= 1 << 15 or raster.bands > raster.colours):
        return _whole_scale(raster)
    return floor, floor + (1 if raster.dtype.kind == "f" and peak <= 1 else 2 ** max(1, int(peak).bit_length()) - 1)


def _sample(raster: Raster, pixels: int) -> np.ndarray:
    """Pixels [N, C] from all over the image, in runs of three."""
    step, position, chosen = pixels // (3 * _SAMPLED_TRIPLES) + 1, 0, []
    for _, samples in raster.pieces():
        run = samples.reshape(-1, raster.bands)
        starts = np.arange(-(position % (3 * step)), len(run), 3 * step)
        places = (starts[:, None] + np.arange(3)).ravel()
        chosen.append(run[places[(places >= 0) & (places < len(run))]])
        position += len(run)
    return np.concatenate(chosen)


def _triples(raster: Raster, sample: np.ndarray) -> np.ndarray:
    """Neighbours in one band, [N, 3], without no-data and what is transparent."""
    values = np.where((sample[:, raster.colours :] > 0).all(1, keepdims=True), _valid(raster, sample), np.nan).T.ravel()
    values = values[np.isfinite(values)]
    return np.resize(values, (math.ceil(len(values) / 3) or 1, 3))


def _range_in_use(raster: Raster, triples: np.ndarray) -> tuple[float, float]:
    """Black and white."""
    full, smooth = raster.full_scale, np.median(triples, 1)  # a hot or dead pixel is no median
    if not np.ptp(triples):
        return _whole_scale(raster) if 0 <= triples.min() <= full else (triples.min() - 1, triples.min() + 1)
    lights = np.quantile(smooth, 0.999)
    # Borders and gaps are often filled with 0 or -9999 and not declared: one value, far below all the others.
    inner = smooth[smooth > smooth.min()]
    if (
        smooth.min() <= 0
        and inner.size
        and 0 < 4 * np.ptp(np.quantile(inner, [0.01, 0.99])) < inner.min() - smooth.min()
    ):
        smooth = inner
    low, high = np.quantile(smooth, [0.01, 0.99])
    reach = high - low or np.ptp(smooth) or np.ptp(triples)
    # A value far from the bulk is stray. One that its neighbours share is a thing in the picture, and may lie further.
    near = np.concatenate([v[(v >= low - k * reach) & (v <= high + k * reach)] for v, k in ((triples, 1), (smooth, 3))])
    black, white = float(near.min()), float(near.max())
    brightest = max(white, lights)
    is_night = black <= white / 4 and brightest >= full / 2
    if black >= 0 and brightest <= full and (white - black >= full / 2 or is_night):  # an ordinary photo
        return _whole_scale(raster)
    # The range is widened until its noise is faint: toward a small object that lies outside, or if the picture is dark.
    quiet = np.quantile(np.abs(np.diff(triples, 2)), 0.25) / _NOISE_QUARTILE * 255 / _NOISE_LEVELS
    spare = max(0, quiet - (white - black))
    black, white = np.clip(smooth.min(), black - spare, black), np.clip(smooth.max(), white, white + spare)
    is_dark = black >= 0 and white < full / 4
    return black, max(white, black + min(quiet, full)) if is_dark else white
