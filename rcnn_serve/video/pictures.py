"""From a decoded frame to its picture, as a player shows it: in SDR, with square pixels, and upright."""

import math
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import Type
from PIL import Image

from model.imaging.images import MAX_PIXELS, ImageError
from rcnn_serve.video import hdr
from rcnn_serve.video.frame import DeferredPicture, VideoError

_UNTAGGED = 2  # as ITU-T H.273 numbers colour matrices


class VideoPicture(DeferredPicture):
    _frame: av.VideoFrame | None = None  # until it is converted

    def __init__(self, frame: av.VideoFrame, pixel_aspect: float) -> None:
        super().__init__()
        self._frame, self._width = frame, max(1, round(frame.width * pixel_aspect))
        if self._width * frame.height > MAX_PIXELS:
            limit = f"the limit is {MAX_PIXELS / 1e6:g} megapixels"
            raise VideoError(f"has frames of {self._width}x{frame.height}; {limit}.")
        self._is_mirrored, self._degrees = _orientation(frame)
        self._mode, self._size = (
            "RGB",
            (frame.height, self._width) if self._degrees % 180 else (self._width, frame.height),
        )

    def load(self) -> Any:
        if (frame := self._frame) is not None:
            is_hdr = frame.color_trc in hdr.TRANSFERS
            image = hdr.to_sdr(frame, self._width) if is_hdr else _rgb(frame, self._width, frame.height)
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if self._is_mirrored else image
            self.im, self._frame = (image.rotate(self._degrees, expand=True) if self._degrees else image).im, None
        return super().load()

    def averaged(self, cell: float) -> np.ndarray:
        assert self._frame is not None, "it is asked for before the picture is used"
        size = (max(1, round(side / cell)) for side in (self._width, self._frame.height))
        return np.asarray(_rgb(self._frame, *size, interpolation="AREA"))


def _rgb(frame: av.VideoFrame, width: int, height: int, **options: Any) -> Image.Image:
    if frame.colorspace == _UNTAGGED and (frame.width >= 1280 or frame.height > 576):  # players take it for HD
        options["src_colorspace"] = "ITU709"
    try:
        plane = (
            av.video.reformatter.VideoReformatter()
            .reformat(frame, width, height, "rgb24", threads=1, **options)
            .planes[0]
        )
    except av.FFmpegError as error:
        raise ImageError(f"has a frame in {frame.format.name} that cannot be converted: {error.strerror}.") from error
    return Image.frombytes("RGB", (width, height), memoryview(plane), "raw", "RGB", plane.line_size)


def _orientation(frame: av.VideoFrame) -> tuple[bool, int]:
    """A phone stores its sensor's rows, and a note of how it was held. A front camera's note may also mirror."""
    if (note := frame.side_data.get(Type.DISPLAYMATRIX)) is None:
        return False, 0
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(note), np.int32).reshape(3, 3).tolist()
    sign = -1 if a * d < b * c else 1
    return sign < 0, -90 * round(math.degrees(math.atan2(sign * b, sign * a)) / 90)
