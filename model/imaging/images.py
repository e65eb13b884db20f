"""Bytes -> upright RGB pixels. Training and serving both decode here."""

import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pillow_heif
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from model.config import Contrast
from model.errors import UserError
from model.imaging import colours, footprint, jpeg, pages, png, tiff

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `EncodedImage` applies the caller's limit instead
warnings.filterwarnings("ignore", module=r"PIL\.")  # remarks on damaged metadata, which is not used

MAX_PIXELS = 120_000_000
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, GIF, BMP or PNM"
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jif", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".heic", ".heif", ".hif"}
    | {".tif", ".tiff", ".gif", ".bmp", ".pbm", ".pgm", ".ppm", ".pnm"}
)
NO_MEMORY = "is too large for the memory that is free. Scale it down, or free some."
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "PPM")
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF")
_OTHER_STARTS = {b"%PDF": "a PDF", b"%!PS": "PostScript", b"PK\3\4": "a ZIP archive", b"<": "HTML, XML or SVG"}
_MOST_HEADER_READS = 30_000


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
    is_lossless: bool = False  # its file's format
    note: str = ""  # on bands that were left out. It continues a sentence that starts with the image's name


class EncodedImage:
    """An image whose header has been read and checked. Its pixels cost nothing until `decode`."""

    def __init__(self, data: bytes, max_pixels: int = MAX_PIXELS, directory: int = 0, rule: Contrast = "range") -> None:
        """`directory` is the offset of a TIFF's page."""
        self._data, self._directory, self._rule = data, directory, rule
        self._least_size: tuple[int, int] | None = None
        with as_image_error():
            layout = self._tiff()
            self.stored_size = width, height = (layout or _open(data)).size
            self.note = layout.note if layout else ""
            if width * height > max_pixels:
                raise ImageTooLargeError(
                    f"has {width * height / 1e6:.0f} megapixels ({width}x{height}); "
                    f"the limit is {max_pixels / 1e6:g}. Scale it down."
                )
            if layout and layout.is_pillows:
                self._reopen(data, layout)
            elif layout and not layout.fits(max_pixels):
                raise ImageTooLargeError("has too many bands, strips or tiles. Save the bands to show, in large tiles.")

    def has_several_pages(self) -> bool:
        return self._data.startswith(tiff.STARTS) and bool([*itertools.islice(pages.places(_Header(self._data)), 1, 2)])

    def reduce(self, scale: Callable[[int, int], float]) -> None:
        """Let a JPEG be decoded no larger than `scale(width, height)` needs."""
        width, height = self.stored_size
        factor = scale(width, height)
        self._least_size = (math.ceil(width * factor), math.ceil(height * factor)) if factor < 1 else None

    def peak_bytes(self) -> int:
        """The most memory that `decode` takes."""
        with as_image_error():
            if layout := self._tiff():
                return footprint.converting_bytes(*layout.size) + layout.working_bytes + 2 * len(self._data)
            image = self._reopen(self._data)
            return footprint.peak_bytes(image, self._data, self._data[:2] == jpeg.START and _orientation(image) == 1)

    def decode(self) -> DecodedImage:
        with as_image_error():
            image = self._load(layout := self._tiff())
            orientation, is_lossless = _orientation(image), image.format not in _LOSSY
            image = colours.to_rgb(image, self._rule)  # each step frees the image before it
        image.info = {}
        if orientation > 1:
            image.getexif()[ExifTags.Base.Orientation] = orientation
            image = ImageOps.exif_transpose(image)
        if layout:  # its labels are always taken as upright
            return DecodedImage(image, image.width, image.height, 1, is_lossless, self.note)
        width, height = self.stored_size[:: -1 if orientation >= 5 else 1]
        return DecodedImage(image, width, height, orientation, is_lossless)

    def _tiff(self) -> tiff.Page | None:
        if not self._data.startswith(tiff.STARTS):
            return None
        if self._directory >= len(self._data):
            raise OSError("the file ends before it")
        with _Header(self._data, self._directory) as header:
            return tiff.Page(self._data, header, self._rule)

    def _load(self, layout: tiff.Page | None) -> Image.Image:
        if layout and not layout.is_pillows:
            return layout.decode()
        image = self._reopen(self._data, layout)
        if image.format == "PNG" and image.tile and image.tile[0].args in png.DEEP:
            return png.at_full_depth(image, self._reopen(self._data), self._rule)
        try:
            image.load()
        except OSError:
            image.close()
            if not self._data.startswith(jpeg.START):
                raise
            (image := self._reopen(jpeg.ended(self._data))).load()
        return image

    def _reopen(self, data: bytes, layout: tiff.Page | None = None) -> ImageFile.ImageFile:
        """No opened image is kept, since some hold a copy of the file and their decoder's buffers."""
        image = _open_tiff(data, layout) if layout else _open(data)
        if self._least_size:
            image.draft(None, self._least_size)
        return image


class _Header(io.BytesIO):
    """Stops a header that would take minutes: Pillow reads stray bytes one by one, and the same bytes many times."""

    def __init__(self, data: bytes, directory: int = 0) -> None:
        """With `directory`, a TIFF that starts at that page. Both libraries would pass every page before it."""
        super().__init__(data)
        self._start = tiff.header_for(data, directory) if directory else b""
        self._reads_left, self._bytes_left = _MOST_HEADER_READS, 2 * len(data) + (1 << 20)
        self.is_read = False

    def read(self, size: int | None = -1, /) -> bytes:
        start, data = self._start[self.tell() :], super().read(size)
        if start:
            data = start[: len(data)] + data[len(start) :]
        if not self.is_read:
            self._reads_left -= 1
            self._bytes_left -= len(data)
            if min(self._reads_left, self._bytes_left) < 0:
                raise OSError("its header does not end")
        return data


def decode(
    data: bytes, scale: Callable[[int, int], float] | None = None, directory: int = 0, rule: Contrast = "range"
) -> DecodedImage:
    photo = EncodedImage(data, directory=directory, rule=rule)
    if scale:
        photo.reduce(scale)
    return photo.decode()


@contextmanager
def as_image_error(subject: str = "") -> Iterator[None]:
    try:
        yield
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # the decoders raise OSError, SyntaxError, EOFError, struct.error and more
        raise ImageError(f"{subject}is truncated or damaged ({str(error).strip()}). Send or copy it again.") from error


def _open(data: bytes) -> ImageFile.ImageFile:
    if not data:
        raise ImageError("is empty (0 bytes).")
    try:
        image = _read_header(png.without_metadata(data) if data.startswith(png.START) else data)
    except UnidentifiedImageError:
        if any(accepts and accepts(data[:16]) for _, accepts in (Image.OPEN[name] for name in _FORMATS)):
            raise OSError("its header is incomplete") from None
        kind = next((name for start, name in _OTHER_STARTS.items() if data[:64].lstrip().startswith(start)), None)
        what = f"is {kind}, not an image" if kind else "is not an image in a supported format"
        raise UnsupportedImageError(f"{what}. Use {FORMAT_NAMES}.") from None
    if data[4:8] == b"ftyp" and _ends_inside_a_box(data):  # libheif would paint the missing part green
        raise OSError("it ends inside its image data")
    return image


def _open_tiff(data: bytes, layout: tiff.Page) -> ImageFile.ImageFile:
    with suppress(OSError, SyntaxError, ValueError):
        image = _read_header(data, layout.directory)
        if layout.is_safe_with_pillow:
            return image
    if layout.is_cut:  # and so may its tags be
        raise OSError("it ends before its image data")
    raise UnsupportedImageError(
        f"is a TIFF in a layout that is not supported ({layout.layout}). Save it as grey or RGB, with LZW or Deflate."
    )


def _read_header(data: bytes, directory: int = 0, mended: bool = False) -> ImageFile.ImageFile:
    file = _Header(data, directory)
    try:
        image = Image.open(file, formats=_FORMATS)
    except (OSError, ValueError):
        if mended or not data.startswith(jpeg.START):
            raise
        return _read_header(jpeg.without_metadata(data), mended=True)
    file.is_read = True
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
    return value if isinstance(value, int) and 1 <= value <= 8 else 1
