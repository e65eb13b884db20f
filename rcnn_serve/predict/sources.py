"""From what a user names, or a program hands over, to the model's inputs."""

import contextlib
import itertools
import math
import numbers
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from model import extras
from model.errors import UserError
from model.imaging import images, pages, search
from model.imaging.inputs import ImageLike, Input
from model.imaging.search import Note, Skip
from rcnn_serve.video import addresses
from rcnn_serve.video.frame import Moment, VideoError
from rcnn_serve.video.regions import Regions

DEFAULT_FPS = 10


class Pace(NamedTuple):
    every: int
    fps: float | None  # of images
    in_sequence: bool  # whether a folder's images are numbered, and thinned by `every`, as a video's frames are

    @staticmethod
    def of(every: int, fps: float | None, track: bool, in_sequence: bool) -> "Pace":
        if not (isinstance(every, numbers.Integral) and every >= 1):
            raise UserError(f"every must be a whole number, 1 or more, not {every!r}.")
        if fps is not None and not (isinstance(fps, numbers.Real) and 0 < fps < math.inf):
            raise UserError(f"fps must be a number above 0, not {fps!r}.")
        return Pace(every, fps or (DEFAULT_FPS if track else None), in_sequence or fps is not None)

    def moment(self, each: Input, sequence: str, number: int) -> Moment:
        return Moment(each.name, each.content, sequence, number, self.fps and number / self.fps, page=each.page)


class Source(ABC):
    files: Sequence[str] = ()
    is_empty = is_live = False
    can_read_ahead = True
    dropped = 0  # frames, since the model was slower than a camera

    @abstractmethod
    def __iter__(self) -> Iterator[Input]: ...

    def length(self) -> int | None:
        """About how many inputs there are, if that is known."""
        return None

    def check(self, regions: Regions) -> None:  # noqa: B027
        """Refuses lines and zones that lie outside a frame, as far as sizes can be known before the run."""

    def close(self) -> None:  # noqa: B027
        """Lets a camera go."""


def named(words: Sequence[str], pace: Pace, skip: Skip, note: Note) -> Source:
    cameras = [word for word in words if addresses.is_camera(word)]
    if cameras and len(words) > 1:
        raise UserError(f"{addresses.name(cameras[0])} is no file. A camera must be the only source of its run.")
    return _Camera(cameras[0], pace, note) if cameras else _Files(words, pace, skip, note)


def of_program(source: int | ImageLike | Iterable[ImageLike], pace: Pace, skip: Skip, note: Note) -> Source:
    if isinstance(source, numbers.Integral | int):
        if isinstance(source, bool) or source < 0:
            raise UserError(f"A camera's number is 0 or more, not {source!r}.")
        return _Camera(str(source), pace, note)
    if isinstance(source, str | os.PathLike):
        return named([os.fspath(source)], pace, skip, note)
    is_one = isinstance(source, bytes | bytearray | Image.Image) or (isinstance(source, np.ndarray) and source.ndim < 4)
    return _Images([source] if is_one else source, pace)  # type: ignore[arg-type, list-item]


class _Images(Source):
    def __init__(self, given: Iterable[ImageLike], pace: Pace) -> None:
        self._given, self._pace = given, pace
        self.can_read_ahead = isinstance(given, Sequence | np.ndarray)  # a generator may be a camera of the caller's

    def __iter__(self) -> Iterator[Input]:
        for number, image in itertools.islice(enumerate(self._given), 0, None, self._pace.every):
            addresses.refuse_as_image(image)
            yield self._pace.moment(Input.of(image, f"images[{number}]"), "images", number)


class _Camera(Source):
    def __init__(self, source: str, pace: Pace, note: Note) -> None:
        if not source.isdigit():
            addresses.url(source)  # a mistyped address is not helped by the extra
        extras.require("video", addresses.name(source))
        from rcnn_serve.video.cameras import Camera

        self._camera, self._every = Camera(source, pace.every, note), pace.every
        self.is_live, self.can_read_ahead = self._camera.is_live, not self._camera.is_live

    def __iter__(self) -> Iterator[Input]:
        for frame in self._camera:
            self.dropped = self._camera.dropped
            yield frame

    def length(self) -> int | None:
        return self._camera.length and math.ceil(self._camera.length / self._every)

    def check(self, regions: Regions) -> None:
        regions.check_within(self._camera.name, *self._camera.size)

    def close(self) -> None:
        self._camera.close()


class _Files(Source):
    def __init__(self, words: Sequence[str], pace: Pace, skip: Skip, note: Note) -> None:
        self._pace, self._skip, self._note = pace, skip, note
        self.files = search.find(words, skip, note)
        self.is_empty, chosen = not self.files, set(words)
        self._videos = {path for path in self.files if _is_video(path, path in chosen)}
        if pace.in_sequence:  # frame9.jpg comes before frame10.jpg
            self.files = [path for _, paths in self._sequences() for path in sorted(paths, key=_natural)]

    def __iter__(self) -> Iterator[Input]:
        for (is_video, sequence), paths in self._sequences():
            if is_video:
                yield from self._frames(sequence, self._skip)
                continue
            stills = (page for path in paths for page in _pages(path, self._skip, self._note))
            if self._pace.in_sequence:
                used = itertools.islice(enumerate(stills), 0, None, self._pace.every)
                stills = (self._pace.moment(each, sequence, number) for number, each in used)
            yield from stills

    def _sequences(self) -> Iterator[tuple[tuple[bool, str], Iterator[str]]]:
        """Each video, and each folder's images."""
        return itertools.groupby(
            self.files, lambda path: (True, path) if path in self._videos else (False, os.path.dirname(path) or ".")
        )

    def _frames(self, path: str, skip: Skip) -> Iterator[Input]:
        if not extras.has("video"):
            skip(f"{path} is a video, which {extras.needs('video')}")
            return
        from rcnn_serve.video import files

        try:
            yield from files.frames(path, self._pace.every, self._note)
        except VideoError as error:
            skip(f"{path} {error}")

    def length(self) -> int | None:
        total = 0
        for (is_video, sequence), paths in self._sequences():
            if not is_video:
                total += math.ceil(len(list(paths)) / (self._pace.every if self._pace.in_sequence else 1))
            elif extras.has("video"):
                from rcnn_serve.video import files

                if (frames := files.length(sequence)) is None:
                    return None
                total += math.ceil(frames / self._pace.every)
        return total

    def check(self, regions: Regions) -> None:
        for (is_video, sequence), paths in self._sequences() if regions else ():
            firsts = self._frames(sequence, lambda _: None) if is_video else (Input(p, Path(p)) for p in paths)
            with contextlib.suppress(images.ImageError):  # the run will name it
                for first in itertools.islice(firsts, 1):
                    regions.check_within(first.name, *first.open().pixels.size)


def _is_video(path: str, is_named: bool) -> bool:
    """A file that the user names is judged by its content, whatever its suffix."""
    if search.is_video(path):
        return True
    if not extras.has("video") or (not is_named and Path(path).suffix.lower() in images.SUFFIXES):
        return False
    # FFmpeg would also play stills and animations.
    with contextlib.suppress(Exception), Image.open(path) as image:
        if image.format not in ("MPEG", "FLI"):  # Pillow knows these videos by sight
            return False
    from rcnn_serve.video import files

    return files.is_video(path)


def _natural(path: str) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", path))]


def _pages(path: str, skip: Skip, note: Note) -> Iterator[Input]:
    if pages.is_animated(path):
        note(f"Left out: all but the first frame of the animation {path}.")
    if bands := pages.band_note(path):
        note(f"{path} {bands}")
    try:
        yield from Input(path, Path(path)).pages()
    except (images.ImageError, MemoryError) as error:
        skip(f"{path} {str(error) or images.NO_MEMORY}")
