"""An image as a caller hands it over: a path, bytes, a PIL image or an array."""

import io
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from model.config import InputSpec
from model.imaging import colours, images, pages, views
from model.imaging.images import DecodedImage, ImageError

ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

_MAX_FILE_BYTES = 1 << 30


class TiffPage(NamedTuple):
    data: bytes  # the whole file, which its pages share
    place: pages.Place


@dataclass(frozen=True)
class Input:
    name: str
    content: Path | bytes | TiffPage | Image.Image  # a PIL image is upright
    page: int | None = field(default=None, kw_only=True)  # from 0, in a TIFF that has several
    _checksums: list[int] = field(default_factory=list, kw_only=True, compare=False, repr=False)  # of the first read

    @property
    def title(self) -> str:
        """For messages."""
        return self.name if self.page is None else f"{self.name}, page {self.page},"

    @staticmethod
    def of(image: ImageLike, name: str) -> "Input":
        """`name` is for an image that has no path. Pixels are copied, since callers reuse their buffers."""
        if isinstance(image, str | os.PathLike):
            return Input(os.fspath(image), Path(image).absolute())
        if isinstance(image, bytes | bytearray | memoryview):
            return Input(name, bytes(image))
        if isinstance(image, np.ndarray):
            if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
                raise ImageError(f"{name} is {image.dtype} {list(image.shape)}. Pass RGB as uint8 [height, width, 3].")
            image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
        if not isinstance(image, Image.Image):
            kind = "None" if image is None else f"a {type(image).__name__}"
            raise ImageError(f"{name} is {kind}. Pass a path, bytes, a PIL image or an RGB array.")
        if 0 in image.size:
            raise ImageError(f"{name} has no pixels.")
        with images.as_image_error(f"{name} "):
            return Input(name, ImageOps.exif_transpose(image))

    def pages(self) -> list["Input"]:
        """Each page of a TIFF that has several, up to the first that is damaged. Of any other image, itself."""
        source = str(self.content) if isinstance(self.content, Path) else self.content
        if not isinstance(source, str | bytes) or len(pages.of_tiff(source)) < 2:
            return [self]
        data = self.read()
        return [
            Input(self.name, TiffPage(data, place), page=number) for number, place in pages.places(io.BytesIO(data))
        ]

    def read(self) -> bytes:
        """Its file, which must be as it was when it was first read."""
        if isinstance(self.content, bytes):
            return self.content
        assert isinstance(self.content, Path)
        checksum = zlib.crc32(data := read_file(self.content))
        self._checksums[:] = self._checksums or [checksum]
        if self._checksums != [checksum]:
            raise ImageError("has changed since it was searched. Detect it again.")
        return data

    def open(self, spec: InputSpec | None = None) -> DecodedImage:
        """At full size or, with `spec`, no larger than that model needs."""
        if isinstance(self.content, Image.Image):
            pixels = colours.to_rgb(self.content, spec.contrast if spec else "range")
            return DecodedImage(pixels, *pixels.size, orientation=1)
        data, place = self.content if isinstance(self.content, TiffPage) else (self.read(), pages.Place())
        data, directory = place.file(data), place.directory
        return views.decode_for(spec, data, directory) if spec else images.decode(data, directory=directory)


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ImageError("is larger than 1 GiB, the limit for an image file.")
        return path.read_bytes()
    except OSError as error:
        raise ImageError(f"cannot be read: {error.strerror}.") from error
