"""Image files that hold several pictures. A file that cannot be opened has one: decoding it says what is wrong."""

import contextlib
import io
import json
import math
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import tifffile
from PIL import Image

from model.imaging import tiff


class Place(NamedTuple):
    """Where a page lies in a TIFF, so that it is read without passing those before it."""

    directory: int = 0  # its offset; 0 for the first picture
    samples: tuple[int, int, int] | None = (
        None  # in a stack with one directory: the first page's start, its own, its end
    )

    def file(self, data: bytes) -> bytes:
        """A file in which the directory describes this page."""
        return data[: self.samples[0]] + data[self.samples[1] : self.samples[2]] if self.samples else data


def places(file: IO[bytes]) -> Iterator[tuple[int, Place]]:
    """A TIFF's pages by number, without smaller copies and masks. The last is the first that is damaged or cut off."""
    try:
        opened = tiff.open_file(file)
        first = opened.pages.first
    except Exception:
        return
    handle, form, seen, offset = opened.filehandle, opened.tiff, set[int](), first.offset
    while offset and offset not in seen:
        number, place = len(seen), Place(offset)
        seen.add(offset)
        try:
            handle.seek(offset)
            (tags,) = struct.unpack(form.tagnoformat, handle.read(form.tagnosize))
            handle.seek(offset + form.tagnosize + tags * form.tagsize)
            (offset,) = struct.unpack(form.offsetformat, handle.read(form.offsetsize))
            handle.seek(place.directory)
            is_picture = tiff.is_picture(tifffile.TiffPage(opened, number))
        except Exception:
            offset, is_picture = 0, True
        if is_picture:
            yield number, place
    if len(seen) == 1 and (count := _stated_pages(opened)) > 1:
        start, size = first.dataoffsets[0], first.nbytes
        for number in range(1, min(count, (handle.size - start) // max(size, 1) + 1)):
            yield number, Place(first.offset, (start, start + number * size, start + (number + 1) * size))


def _stated_pages(file: tifffile.TiffFile) -> int:
    """ImageJ and tifffile can save a stack with one directory, whose description tells how many pages follow."""
    with contextlib.suppress(Exception):
        if (first := file.pages.first).is_contiguous:
            shape = json.loads(first.shaped_description)["shape"] if first.shaped_description else None
            return math.prod(shape) // first.size if shape else int((file.imagej_metadata or {})["images"])
    return 1


def of_tiff(source: str | bytes) -> list[int]:
    """The numbers of the pages of a path or a file's content."""
    with contextlib.suppress(OSError), open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as file:
        return [number for number, _ in places(file)]
    return []


def band_note(path: str) -> str:
    """Which bands of a TIFF are read, if some are left out. It continues a sentence that starts with its name."""
    with contextlib.suppress(Exception), open(path, "rb") as file:
        return tiff.Page(b"", file, "range").note
    return ""


def is_animated(source: str | bytes) -> bool:
    file = source if isinstance(source, str) else io.BytesIO(source)
    with contextlib.suppress(Exception), Image.open(file, formats=["GIF", "PNG", "WEBP", "AVIF"]) as image:
        return bool(getattr(image, "is_animated", False))
    return False
