"""Photos as a browser can show them: upright, as JPEG or PNG, and no larger than asked for."""

import functools
import threading
from pathlib import Path
from typing import NamedTuple

from model.imaging import images, saving
from model.imaging.inputs import read_file
from rcnn_serve.label.errors import NotFoundError, RefusedError

PREVIEW = 2048  # the long side of what the page shows until the user zooms in
_LOSSLESS_PIXELS = 1_500_000  # a larger PNG takes too long to make

_decoding = threading.Semaphore(2)  # a large photo takes hundreds of megabytes


class Picture(NamedTuple):
    content: bytes
    media_type: str


def picture(path: Path, side: int) -> Picture:
    return _picture(path, _stamp(path), side) if side <= PREVIEW else _picture.__wrapped__(path, (), side)


def size(path: Path) -> tuple[int, int]:
    """The upright photo's width and height."""
    return _size(path, _stamp(path))


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        state = path.stat()
    except OSError as error:
        raise NotFoundError(f"{path.name} cannot be read: {error.strerror}.") from error
    return state.st_size, state.st_mtime_ns


@functools.lru_cache(4096)
def _size(path: Path, _: tuple[int, ...]) -> tuple[int, int]:
    with _decoding:
        decoded = decode(path, 64)
    return decoded.width, decoded.height


@functools.lru_cache(32)
def _picture(path: Path, _: tuple[int, ...], side: int) -> Picture:
    with _decoding:
        decoded = decode(path, side)
        pixels = decoded.pixels
        pixels.thumbnail((side, side))
        is_exact = decoded.is_lossless and pixels.width == decoded.width
        suffix, content = saving.encoded(pixels, 92, is_exact and pixels.width * pixels.height <= _LOSSLESS_PIXELS)
    return Picture(content, "image/png" if suffix == ".png" else "image/jpeg")


def decode(path: Path, side: int) -> images.DecodedImage:
    try:
        return images.decode(read_file(path), lambda width, height: side / max(width, height))
    except images.ImageError as error:
        raise RefusedError(f"{path.name} {error}") from error
    except MemoryError:
        raise RefusedError(f"{path.name} {images.NO_MEMORY}") from None
