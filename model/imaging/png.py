"""What Pillow lacks for PNG: it refuses a whole file for a fault in its metadata, and halves 16-bit colour."""

import io
import zlib
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageFile, PngImagePlugin

from model.config import Contrast
from model.imaging import colours, contrast

START = b"\x89PNG\r\n\x1a\n"
# For each layout of deep colour, one that Pillow unpacks to its low bytes, and the channels that hold them.
DEEP = {"RGB;16B": ("RGB;16L", [0, 1, 2]), "RGBA;16B": ("RGBA;16L", [0, 1, 2, 3]), "LA;16B": ("RGBA", [1, 1, 1, 3])}
_CRITICAL = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_ORIENTING_TEXTS = (b"XML:com.adobe.xmp", b"Raw profile type exif", b"exif")
_HEADER_END = 33  # of the signature and IHDR
_MOST_CHUNKS = 200_000


def without_metadata(data: bytes) -> bytes:
    """With its pixels, and with its transparency and orientation where those are sound."""
    view, position, kept, wanted = memoryview(data), len(START), io.BytesIO(), {b"tRNS", b"eXIf", *_ORIENTING_TEXTS}
    kept.write(START)
    for _ in range(_MOST_CHUNKS):
        kind, end = data[position + 4 : position + 8], position + 12 + int.from_bytes(data[position : position + 4])
        name = data[position + 8 : position + 88].partition(b"\0")[0] if kind.endswith(b"Xt") else kind
        if kind in _CRITICAL or (name in wanted and _is_sound(view[position:end], data[:_HEADER_END])):
            kept.write(view[position:end])
        if kind == b"IEND" or end >= len(data) or not kind.isalpha():
            return kept.getvalue()
        wanted.discard(name)
        position = end
    raise OSError(f"it has over {_MOST_CHUNKS} chunks")


def _is_sound(chunk: memoryview, header: bytes) -> bool:
    if len(chunk) > PngImagePlugin.MAX_TEXT_CHUNK or zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
        return False
    try:  # Pillow reads as far as the pixels
        Image.open(io.BytesIO(header + chunk + b"\0\0\0\0IDAT"), formats=["PNG"])
    except (SyntaxError, ValueError, OSError):
        return False
    return True


def at_full_depth(high: ImageFile.ImageFile, low: ImageFile.ImageFile, rule: Contrast) -> Image.Image:
    """From one file of deep colour, opened twice. The result is written over `high`."""
    layout, channels = DEEP[str(low.tile[0].args)]
    low.tile = [low.tile[0]._replace(args=layout)]

    def pieces() -> Iterator[tuple[contrast.Box, np.ndarray]]:
        for box in colours.pieces(*high.size):
            yield box, np.asarray(high.crop(box), np.uint16) << 8 | np.asarray(low.crop(box))[..., channels]

    return contrast.paint(contrast.Raster(pieces, np.dtype(np.uint16), len(channels)), rule, high)
