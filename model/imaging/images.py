"""Bytes -> upright RGB pixels. Training and serving both decode here."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from model.errors import UserError

pi_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `EncodedImage` applies the caller's limit instead
warnings.filterwarnings("ignore", module=r"PIL\.")  # remarks on damaged metadata, which is not used

MAX_PIXELS = 120_000_000
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF, BMP or PNM"
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".heic", ".heif"}
    | {".tif", ".tiff", ".gif", ".bmp", ".pgm", ".ppm"}
)
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "PPM")
_SUPPORTED_STARTS = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*", b"BM")
_OTHER_STARTS = {b"%PDF": "a PDF", b"%!PS": "PostScript", b"PK\3\4": "a ZIP archive", b"<": "HTML, XML or SVG"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageError(UserError):
    """The message continues a sentence that starts with the image's name."""


class UnsupportedImageError(ImageError):
    pass


class ImageTooLargeError(ImageError):
    pass


@dataclass(frozen=True)
class DecodedImage:
    pixels: Image.Image  # upright RGB; smaller than `width` by `height` if a JPEG was decoded at reduced size
    width: int
    height: int
    orientation: int  # the EXIF orientation that was undone


class EncodedImage:
    """An image whose header has been read and checked. Its pixels cost nothing until `decode`."""

    def __init__(self, data: bytes, max_pixels: int = MAX_PIXELS) -> None:
        self._data = data
        self._image = _open(data)
        width, height = self._image.size
        if width * height > max_pixels:
            raise ImageTooLargeError(
                f"has {width * height / 1e6:.0f} megapixels ({width}x{height}); "
                f"the limit is {max_pixels / 1e6:g}. Scale it down."
            )
        self.stored_size = width, height

    def reduce(self, scale: Callable[[int, int], float]) -> int:
        """Let a JPEG be decoded no larger than `scale(width, height)` needs. Returns the pixels to be decoded."""
        width, height = self.stored_size
        if (factor := scale(width, height)) < 1:
            self._image.draft(None, (math.ceil(width * factor), math.ceil(height * factor)))
        return self._image.width * self._image.height

    def decode(self) -> DecodedImage:
        image, before = self._image, self._image.size
        with _as_image_error():
            deep_colour = any(";16" in _raw_mode(tile) for tile in image.tile) and image.mode == "RGB"
            image.load()
            # Read only now: a TIFF turns itself upright as it loads, and drops the tag.
            orientation = _orientation(image)
            pixels = _to_rgb(_with_low_bytes(image, self._data) if deep_colour else image)
        width, height = self.stored_size if image.size == before else image.size
        if orientation in _UPRIGHT:
            pixels = pixels.transpose(_UPRIGHT[orientation])
        return DecodedImage(pixels, *((height, width) if orientation >= 5 else (width, height)), orientation)


def decode(data: bytes, scale: Callable[[int, int], float] | None = None, max_pixels: int = MAX_PIXELS) -> DecodedImage:
    photo = EncodedImage(data, max_pixels)
    if scale:
        photo.reduce(scale)
    return photo.decode()


@contextmanager
def _as_image_error() -> Iterator[None]:
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # the decoders raise OSError, SyntaxError, EOFError, struct.error and more
        raise ImageError(f"is truncated or damaged ({str(error).strip()}). Send or copy it again.") from error


def _open(data: bytes) -> ImageFile.ImageFile:
    if not data:
        raise ImageError("is empty (0 bytes).")
    boxed = data[4:8] == b"ftyp"
    with _as_image_error():
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError:
            if data.startswith(_SUPPORTED_STARTS) or data[8:12] in (b"WEBP", b"heic", b"avif", b"mif1"):
                raise OSError("its header is incomplete") from None
            kind = next((name for start, name in _OTHER_STARTS.items() if data[:64].lstrip().startswith(start)), None)
            what = f"is {kind}, not an image" if kind else "is not an image in a supported format"
            raise UnsupportedImageError(f"{what}. Use {FORMAT_NAMES}.") from None
        if boxed and _ends_inside_a_box(data):  # libheif would paint the missing part green
            raise OSError("it ends inside its image data")
    return image


def _ends_inside_a_box(data: bytes) -> bool:
    position = 0
    while position + 8 <= len(data):
        size, kind = int.from_bytes(data[position : position + 4]), data[position + 4 : position + 8]
        if size == 1:
            size = int.from_bytes(data[position + 8 : position + 16])
        if size < 8 or not kind.isalnum():  # the last box may run to the end, and phones append trailers
            return False
        position += size
    return position > len(data)


def _orientation(image: Image.Image) -> int:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged metadata does not spoil the pixels
        return 1
    return value if isinstance(value, int) and value in _UPRIGHT else 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        return _to_eight_bits(np.asarray(image)).convert("RGB")
    if image.has_transparency_data:
        colours = image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(colours, mask=colours)
        return page
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(values: np.ndarray) -> Image.Image:
    """Scale by the bits in use: sensors store 10, 12 or 14 bits in 16."""
    is_float = values.dtype.kind == "f"
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    values -= min(values.min(), 0)
    peak = float(values.max())
    values *= 255 / (1 if is_float and peak <= 1 else 2 ** max(1, int(peak).bit_length()) - 1)
    return Image.fromarray(np.rint(values, out=values).clip(0, 255, out=values).astype(np.uint8))


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _with_low_bytes(high: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour. If that is mostly unused, read again with the bytes swapped."""
    if np.asarray(high).max() >= 128:
        return high
    low = _open(data)
    for index, tile in enumerate(low.tile):
        mode = _raw_mode(tile)
        swapped = mode[:-1] + ("L" if mode.endswith("B") else "B")
        low.tile[index] = tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
    return _to_eight_bits(np.asarray(high, np.uint16) << 8 | np.asarray(low))
