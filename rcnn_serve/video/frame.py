"""An input that has a place in a sequence. Unlike the modules that read video, this needs no extra."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from fractions import Fraction
from typing import TypeVar

import numpy as np
from PIL import Image

from model.errors import UserError
from model.imaging.inputs import Input


class VideoError(UserError):
    """The message continues a sentence that starts with the name of the video or the camera."""


class DeferredPicture(Image.Image, ABC):
    """Like one that Pillow has opened, it gets its pixels only when they are used. Most frames' never are."""

    @abstractmethod
    def averaged(self, cell: float) -> np.ndarray:
        """uint8 [H, W, 3]: the mean colour of each square of `cell` pixels, in any one orientation."""


@dataclass(frozen=True)
class Moment(Input):
    sequence: str  # the name of its video or camera, or its folder. Tracks and counts start afresh with each
    number: int  # from 0
    time: float | None  # seconds from the first; None for images that were given no rate
    is_last: bool = field(default=False, kw_only=True)  # of its sequence, if that can be known


@dataclass(frozen=True)
class Frame(Moment):
    """Of a video or a camera, whose name it has."""

    time: float
    rate: Fraction  # of the frames that are used, each second
    clock: datetime | None = None  # when it arrived from a camera

    @property
    def size(self) -> tuple[int, int]:
        assert isinstance(self.content, Image.Image)
        return self.content.size


_Moment = TypeVar("_Moment", bound=Moment)


def with_last_marked(moments: Iterable[_Moment]) -> Iterator[_Moment]:
    """If reading them fails, those before it still come first."""
    held = None
    try:
        for each in moments:
            if held:
                yield held
            held = each
    except Exception:
        if held:
            yield replace(held, is_last=True)
        raise
    if held:
        yield replace(held, is_last=True)
