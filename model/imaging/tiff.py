"""TIFF files: the layouts that Pillow refuses or misreads.

tifffile tells the layout, and Pillow's libtiff unpacks the strips and tiles. tifffile needs a package of 83 MB for
LZW, and without it inflates a strip past its stated size.
"""

import contextlib
import io
import itertools
import logging
import math
import re
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from model.config import Contrast
from model.imaging import colours, contrast, jpeg

logging.getLogger("tifffile").disabled = True  # remarks on damaged metadata, which is not used

_BIG_ENDIAN_BIGTIFF = b"MM\0+"
STARTS = (b"II*\0", b"MM\0*", b"II+\0", _BIG_ENDIAN_BIGTIFF)
_MOST_SEGMENTS = 50_000
_PIXEL_BYTES = 16  # four bands of floats
_RUN_BYTES = 1 << 20
_LOSSLESS = {COMPRESSION[name] for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD")}
_PILLOWS = {*_LOSSLESS, *range(2, 8), COMPRESSION.THUNDERSCAN, 32771}  # with fax and JPEG
_GDAL_COLOUR = re.compile(r'sample="(\d+)" role="(?:colorinterp|description)">(red|green|blue)<', re.IGNORECASE)


def open_file(file: IO[bytes]) -> tifffile.TiffFile:
    return tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)  # or it would read every page


def header_for(data: bytes, directory: int) -> bytes:
    """The file's first bytes, with this directory as its first."""
    size = 8 if b"+" in data[:4] else 4
    return data[:size] + directory.to_bytes(size, "little" if data.startswith(b"II") else "big")


def is_picture(page: Any) -> bool:
    return not (page.is_reduced or page.is_mask)


class Page:
    def __init__(self, data: bytes, header: IO[bytes], rule: Contrast) -> None:
        """The first in `header` that is no thumbnail."""
        pages = open_file(header).pages
        page: Any = next(filter(is_picture, pages), pages.first)
        self._data, self._page, self._rule, self.directory = data, page, rule, page.offset
        self.size = page.imagewidth, page.imagelength
        self._planes, _, _, _, self._interleaved = page.shaped
        self._orientation, self._no_data = page.tags.valueof("Orientation", 1), None
        with contextlib.suppress(ValueError):
            self._no_data = float(page.tags.valueof("GDAL_NODATA", "").replace(",", "."))
        # A segment is a tile, or a run of strips: many writers make each row a strip.
        self._strip_rows, self._columns = (page.tilelength or page.rowsperstrip), (page.tilewidth or page.imagewidth)
        self._row_bytes = self._columns * self._interleaved * math.ceil(np.max(page.bitspersample) / 8)
        joins = not page.is_tiled and page.compression in _LOSSLESS and all(page.databytecounts)
        self._run = max(1, _RUN_BYTES // (self._strip_rows * self._row_bytes)) if joins else 1
        self._rows = page.tilelength or min(self._run * self._strip_rows, page.imagelength)
        self._down = math.ceil(page.imagelength / self._strip_rows)
        self._across = math.ceil(page.imagewidth / self._columns)

        self._dtype, self._bands, self._mode, self.note = page.dtype, [0], "RGB", ""
        if self.has_bands:
            self._choose_bands()

    def _choose_bands(self) -> None:
        """Those that the file calls colour, or else the first three or the first one. Then alpha."""
        page = self._page
        extras = dict(enumerate(page.extrasamples, page.samplesperpixel - len(page.extrasamples)))
        alphas = [band for band, kind in extras.items() if band > 0 and kind != EXTRASAMPLE.UNSPECIFIED]
        others = [band for band in range(page.samplesperpixel) if band not in alphas[:1]]
        named = {name.lower(): int(band) for band, name in _GDAL_COLOUR.findall(page.tags.valueof("GDAL_METADATA", ""))}
        rgb = [named.get(name, -1) for name in ("red", "green", "blue")]
        shown = rgb if set(rgb) <= set(others) else others[: 3 if len(others) >= 3 else 1]
        if self._rule == "bits" and page.photometric != PHOTOMETRIC.RGB:  # as the versions with this rule learnt them
            shown = others[:1] if self._planes > 1 and page.compression != COMPRESSION.NONE else shown
            self._dtype = np.dtype(np.uint8) if page.dtype == np.int8 else page.dtype
        self._bands = shown + alphas[:1]
        if alphas:
            self._mode = "RGBa" if extras[alphas[0]] == EXTRASAMPLE.ASSOCALPHA else "RGBA"
        if len(shown) < len(others):
            numbers = ", ".join(str(band + 1) for band in shown)
            how = f"bands {numbers} are read as red, green and blue" if len(shown) == 3 else "the first is read as grey"
            self.note = f"has {page.samplesperpixel} bands, of which {how}."

    @property
    def is_pillows(self) -> bool:
        """What `decode` cannot read, and plain 8-bit grey or RGB, at which Pillow is faster."""
        page = self._page
        is_plain = self._bands in ([[0, 1, 2], [0, 1, 2, 3]] if page.photometric == PHOTOMETRIC.RGB else [[0]])
        is_plain &= page.dtype == np.uint8 and len(self._bands) == self._interleaved == page.samplesperpixel
        can_open = all(page.databytecounts) and not self._data.startswith(_BIG_ENDIAN_BIGTIFF)
        return not self.has_bands or (is_plain and can_open)

    @property
    def has_bands(self) -> bool:
        """Whether `decode` can read it."""
        page = self._page
        is_jpeg = page.compression == COMPRESSION.JPEG and page.dtype == np.uint8 and self._interleaved in (1, 3, 4)
        return (
            page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
            and page.dtype is not None
            and (page.dtype.kind in "uif" and page.bitspersample == 8 * page.dtype.itemsize and page.imagedepth == 1)
            and (is_jpeg or (page.compression in _LOSSLESS and page.predictor in (1, 2, 3)))
        )

    @property
    def is_safe_with_pillow(self) -> bool:
        """It takes any uncompressed plane for 8 bits of a colour, and calls a compression that it lacks damage."""
        page = self._page
        has_raw_planes = self._planes > 1 and page.compression == COMPRESSION.NONE
        is_misread = has_raw_planes and (page.bitspersample != 8 or page.photometric == PHOTOMETRIC.YCBCR)
        return page.compression in _PILLOWS and not is_misread

    @property
    def is_cut(self) -> bool:
        lacks_palette = self._page.photometric == PHOTOMETRIC.PALETTE and self._page.colormap is None
        return lacks_palette or not 0 < int(max(self._page.dataoffsets, default=0)) < len(self._data)

    @property
    def layout(self) -> str:
        page = self._page
        kind, colour, compression = (
            getattr(value, "name", value)
            for value in (tifffile.SAMPLEFORMAT(page.sampleformat), page.photometric, page.compression)
        )
        form = (
            ", in planes" * (self._planes > 1) + ", BigTIFF" * page.parent.is_bigtiff + ", 3D" * (page.imagedepth > 1)
        )
        return f"{page.samplesperpixel} x {page.bitspersample}-bit {kind}, {colour}, compression {compression}{form}"

    def fits(self, max_pixels: int) -> bool:
        """Whether unpacking it is no more work than that limit allows."""
        segments = math.ceil(self._down / self._run) * self._across * min(self._planes, len(self._bands))
        return bool(segments <= _MOST_SEGMENTS and segments * self._rows * self._row_bytes <= _PIXEL_BYTES * max_pixels)

    @property
    def working_bytes(self) -> int:
        """What unpacking takes. It goes by whole strips or tiles, and a tile may be larger than its image."""
        if not self.is_pillows:
            return int(self._rows * (3 * self._row_bytes + self.size[0] * len(self._bands) * self._page.dtype.itemsize))
        is_packed = self._page.compression != COMPRESSION.NONE
        return int(self._strip_rows * max(self._row_bytes, 4 * self._columns)) if is_packed else 0

    def decode(self) -> Image.Image:
        """As stored, in 8 bits."""
        page = self._page
        inverted = page.photometric == PHOTOMETRIC.MINISWHITE
        raster = contrast.Raster(self._pieces, self._dtype, len(self._bands), self._no_data, inverted)
        image = contrast.paint(raster, self._rule, Image.new(self._mode, self.size))
        image.getexif()[ExifTags.Base.Orientation] = self._orientation
        return image

    def _pieces(self) -> Iterator[tuple[contrast.Box, np.ndarray]]:
        (width, height), columns = self.size, self._columns
        block = np.empty((min(self._rows, height), width, len(self._bands)), self._dtype)
        for top in range(0, height, self._rows):
            block = block[: height - top]
            for column, left in enumerate(range(0, width, columns)):
                for channel, band in enumerate(self._bands):
                    plane, sample = divmod(band, self._interleaved)
                    if self._planes > 1 or not channel:
                        segment = self._segment(
                            (plane * self._down + top // self._strip_rows) * self._across + column, len(block)
                        )
                    block[:, left : left + columns, channel] = segment[:, : width - left, sample]
                del segment
            for left, start, right, end in colours.pieces(width, len(block)):
                yield (left, top + start, right, top + end), block[start:end, left:right]

    def _segment(self, index: int, rows: int) -> np.ndarray:
        """The first rows of a strip or a tile: [rows, columns, samples]."""
        page, shape = self._page, (rows, self._columns, self._interleaved)
        run = slice(index, index + math.ceil(rows / self._strip_rows))
        longest = 2 * self._strip_rows * self._row_bytes + 64 + 4096 * (self._run == 1)  # no codec needs more
        spans = zip(page.dataoffsets[run], page.databytecounts[run], strict=True)
        strips = [memoryview(self._data)[start : start + min(count, longest)] for start, count in spans]
        if not page.databytecounts[index]:  # GDAL does not store what is all no-data
            return np.broadcast_to(np.array(self._no_data or 0).astype(page.dtype), shape)
        if page.compression == COMPRESSION.JPEG:
            return self._unpack_jpeg(strips[0])[:rows]
        return _samples(self._unpack(strips, rows), page.dtype, page.parent.byteorder, page.predictor, shape)

    def _unpack_jpeg(self, strip: memoryview) -> np.ndarray:
        """Its bands as they are stored: they are no YCbCr."""
        mode = {1: "L", 3: "RGB", 4: "CMYK"}[self._interleaved]
        stream = (self._page.jpegtables or jpeg.START).removesuffix(jpeg.END) + strip[len(jpeg.START) :]
        header = Image.open(io.BytesIO(stream), formats=["JPEG"])
        if header.mode != mode or header.width != self._columns or header.height > self._strip_rows:
            raise OSError("a strip or tile is not of its stated size")
        return np.atleast_3d(np.asarray(Image.frombytes(mode, header.size, stream, "jpeg", mode, mode)))

    def _unpack(self, strips: list[memoryview], rows: int) -> np.ndarray:
        """Bytes, a row at a time. Pillow is shown a file of 8-bit grey that is made of these strips."""
        name, tags, counts = ExifTags.Base, TiffImagePlugin.ImageFileDirectory_v2(), [len(strip) for strip in strips]
        tags[name.ImageWidth], tags[name.ImageLength], tags[name.RowsPerStrip] = self._row_bytes, rows, self._strip_rows
        tags[name.BitsPerSample], tags[name.PhotometricInterpretation] = 8, int(PHOTOMETRIC.MINISBLACK)
        tags[name.Compression], tags[name.FillOrder] = int(self._page.compression), int(self._page.fillorder)
        tags[name.StripOffsets], tags[name.StripByteCounts] = [0, *itertools.accumulate(counts[:-1])], counts
        tags.save(file := io.BytesIO())
        file.writelines(strips)
        return np.asarray(Image.open(file, formats=["TIFF"]))


def _samples(rows: np.ndarray, dtype: np.dtype, order: str, predictor: int, shape: tuple[int, int, int]) -> np.ndarray:
    """From rows of bytes in the file's byte order, with the predictor undone."""
    if predictor == 3:  # the bytes of a row are sorted by significance, and each is a difference
        rows = rows.reshape(len(rows), -1, shape[2]).cumsum(1, np.uint8)
        rows, order = rows.reshape(len(rows), dtype.itemsize, -1).swapaxes(1, 2).copy(), ">"
    samples = rows.view(f"{order}u{dtype.itemsize}").reshape(shape)
    if predictor == 2:  # each sample is a difference, as an unsigned integer
        samples, order = samples.cumsum(1, samples.dtype.type), "="
    return samples.view(f"{order}{dtype.char}")
