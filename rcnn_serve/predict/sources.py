"""From what a user names, or a program hands over, to the model's inputs."""

import contextlib
import itertools
import math
import numbers
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from model import extras
from model.errors import UserError
from model.imaging import images, pages, search
from model.imaging.inputs import ImageLike, Input
from model.imaging.search import Note, Skip
from rcnn_serve.given import as_input
from rcnn_serve.predict import ordering
from rcnn_serve.video import addresses, site
from rcnn_serve.video.frame import Frame, Moment, VideoError, with_last_marked
from rcnn_serve.video.regions import LinesAndZones
from rcnn_serve.video.site import NamedCamera

if TYPE_CHECKING:
    from rcnn_serve.video.cameras import Camera

_Image = TypeVar("_Image")

DEFAULT_FPS = 10


class Pace(NamedTuple):
    """Which frames are used, and how they are timed."""

    every: int
    fps: float | None  # as given: the rate of images, and of a video that has no times
    image_fps: float | None
    in_sequence: bool  # whether a folder's images are numbered, and thinned by `every`, as a video's frames are
    join: bool = False  # whether the videos are one recording
    skips_stills: bool = True
    frames: int | None = None  # the most of each video, camera or folder

    @staticmethod
    def of(every: int, fps: float | None, track: bool, in_sequence: bool, **more: Any) -> "Pace":
        if not (isinstance(every, numbers.Integral) and every >= 1):
            raise UserError(f"every must be a whole number, 1 or more, not {every!r}.")
        if fps is not None and not (isinstance(fps, numbers.Real) and 0 < fps < math.inf):
            raise UserError(f"fps must be a number above 0, not {fps!r}.")
        return Pace(every, fps, fps or (DEFAULT_FPS if track else None), in_sequence or fps is not None, **more)

    def moments(
        self, images: Iterable[_Image], sequence: str, read: Callable[[_Image, int], Input]
    ) -> Iterator[Moment]:
        """`read` is given each image that is used, with its number."""
        for number, image in itertools.islice(
            enumerate(images), 0, self.frames and self.frames * self.every, self.every
        ):
            each, time = read(image, number), self.image_fps and number / self.image_fps
            yield Moment(each.name, each.content, sequence, number, time, page=each.page)

    def used(self, frames: int) -> int:
        return min(math.ceil(frames / self.every), self.frames or frames)


class Feed(ABC):
    """The inputs of one run."""

    files: Sequence[str] = ()
    regions: Mapping[str, LinesAndZones] = {}  # of the cameras that have their own, by name
    is_empty = is_live = False

    def __init__(self, pace: Pace, note: Note) -> None:
        self.skips_stills, self.note, self._pace = pace.skips_stills, note, pace

    @abstractmethod
    def bursts(self, most: int) -> Iterator[Iterable[Input]]:
        """Each may be read ahead. The next may take a while to come. Cameras give `most` frames at a time at most."""

    def length(self) -> int | None:
        """About how many inputs there are, if that is known."""
        return None

    def first_size(self, name: str) -> tuple[int, int] | None:
        """Of the frame that a camera's lines and zones are for, which may have been dropped."""
        return None

    def dropped(self) -> dict[str, int]:
        """For each camera, the frames that were left out since the model was slower."""
        return {}

    def check(self, regions: LinesAndZones) -> None:  # noqa: B027
        """Refuses lines and zones that lie outside a frame, as far as sizes can be known before the run."""

    def close(self) -> None:  # noqa: B027
        """Lets the cameras go."""


def named(words: Sequence[str], pace: Pace, skip: Skip, note: Note) -> Feed:
    if any(map(addresses.is_camera, words)):
        return _Cameras(site.name_addresses(words), {}, pace, skip, note)
    return _Files(words, pace, skip, note)


def of_cameras(cameras: Mapping[str, NamedCamera], pace: Pace, skip: Skip, note: Note) -> Feed:
    regions = {name: camera.regions for name, camera in cameras.items()}
    return _Cameras({name: camera.source for name, camera in cameras.items()}, regions, pace, skip, note)


def of_program(source: int | ImageLike | Iterable[ImageLike], pace: Pace, skip: Skip, note: Note) -> Feed:
    if isinstance(source, numbers.Integral | int):
        if isinstance(source, bool) or source < 0:
            raise UserError(f"A camera's number is 0 or more, not {source!r}.")
        return _Cameras({addresses.name(str(source)): str(source)}, {}, pace, skip, note)
    if isinstance(source, str | os.PathLike):
        return named([os.fspath(source)], pace, skip, note)
    if pace.join:
        if not (isinstance(source, Sequence) and all(isinstance(each, str | os.PathLike) for each in source)):
            raise UserError("Only video files can be joined. Pass their paths, a folder or a pattern.")
        return named(list(map(os.fspath, source)), pace, skip, note)  # type: ignore[arg-type]
    is_one = isinstance(source, bytes | bytearray | Image.Image) or (isinstance(source, np.ndarray) and source.ndim < 4)
    return _Images([source] if is_one else source, pace, note)  # type: ignore[arg-type, list-item]


class _Images(Feed):
    def __init__(self, given: Iterable[ImageLike], pace: Pace, note: Note) -> None:
        super().__init__(pace, note)
        self._given = given

    def bursts(self, most: int) -> Iterator[Iterable[Input]]:
        moments = self._pace.moments(self._given, "images", lambda image, number: as_input(image, f"images[{number}]"))
        if isinstance(self._given, Sequence | np.ndarray):
            yield with_last_marked(moments)
        else:  # a generator may be a camera of the caller's
            yield from ([each] for each in moments)


class _Cameras(Feed):
    def __init__(
        self, sources: Mapping[str, str], regions: Mapping[str, LinesAndZones], pace: Pace, skip: Skip, note: Note
    ) -> None:
        super().__init__(pace, note)
        if pace.join:
            raise UserError("Only video files can be joined, and not cameras.")
        for name, source in sources.items():
            if addresses.is_camera(source) and not source.isdigit():
                addresses.url(source)  # a mistyped address is not helped by the extra
            extras.require("video", name)
        from rcnn_serve.video.camera_group import CameraGroup

        self.regions, self._common = regions, LinesAndZones()
        self.files = [source for source in sources.values() if not addresses.is_camera(source)]
        self._group = CameraGroup(sources, pace.every, pace.fps, skip, note, pace.frames)
        self.is_live = len(sources) > 1 or self._group.cameras[0].is_live

    def bursts(self, most: int) -> Iterator[Iterable[Input]]:
        return self._group.rounds(most, self._check)

    def length(self) -> int | None:
        lengths = [self._pace.used(c.length) if c.length else self._pace.frames for c in self._group.cameras]
        return None if None in lengths else sum(filter(None, lengths))

    def first_size(self, name: str) -> tuple[int, int] | None:
        return next(camera.size for camera in self._group.cameras if camera.name == name)

    def dropped(self) -> dict[str, int]:
        return {camera.name: camera.dropped for camera in self._group.cameras if camera.dropped}

    def check(self, regions: LinesAndZones) -> None:
        self._common = regions
        for camera in self._group.cameras:
            self._check(camera)

    def close(self) -> None:
        self._group.close()

    def _check(self, camera: "Camera") -> None:
        if camera.size:
            self.regions.get(camera.name, self._common).check_within(camera.name, *camera.size)


class _Sequence(NamedTuple):
    """A video, the files of a joined recording, or a folder's images."""

    name: str
    is_video: bool
    paths: list[str]


class _Files(Feed):
    def __init__(self, words: Sequence[str], pace: Pace, skip: Skip, note: Note) -> None:
        super().__init__(pace, note)
        self._skip, self.files = skip, search.find(words, skip, note)
        self.is_empty, chosen = not self.files, set(words)
        self._sequences = self._grouped({path for path in self.files if _is_video(path, path in chosen)})

    def _grouped(self, videos: set[str]) -> list[_Sequence]:
        """A folder's frames are one sequence, whatever lies between them. Unrelated images keep their order."""
        if self._pace.join and self.files and not videos:
            raise UserError(
                "Only video files can be joined, and there is none. A folder's images are one sequence anyway."
            )
        groups: dict[tuple[bool, str], list[str]] = {}
        for path in self.files:
            if path in videos:
                groups.setdefault((True, "" if self._pace.join else path), []).append(path)
            else:
                folder = os.path.normpath(os.path.dirname(path)) if self._pace.in_sequence else path
                groups.setdefault((False, folder), []).append(path)
        sequences = []
        for (is_video, name), paths in groups.items():
            ordered = paths if len(paths) == 1 else (ordering.as_recorded if is_video else ordering.by_numbers)(paths)
            sequences.append(_Sequence(ordered[0] if is_video else name, is_video, ordered))
        return sequences

    def bursts(self, most: int) -> Iterator[Iterable[Input]]:
        yield (each for sequence in self._sequences for each in self._inputs(sequence, self._skip, self.note))

    def _inputs(self, sequence: _Sequence, skip: Skip, note: Note) -> Iterator[Input]:
        if sequence.is_video:
            return with_last_marked(itertools.islice(self._frames(sequence, skip, note), self._pace.frames))
        stills = (page for path in sequence.paths for page in _pages(path, skip, note))
        if not self._pace.in_sequence:
            return stills
        return with_last_marked(self._pace.moments(stills, sequence.name, lambda each, _: each))

    def _frames(self, sequence: _Sequence, skip: Skip, note: Note) -> Iterator[Frame]:
        if not extras.has("video"):
            for path in sequence.paths:
                skip(f"{path} is a video, which {extras.needs('video')}")
            return
        from rcnn_serve.video import files

        recording = files.Recording(sequence.name, self._pace.every, note, self._pace.fps)
        for path in sequence.paths:
            try:
                yield from recording.read(path)
            except VideoError as error:
                skip(f"{path} {error}")
                recording.miss_a_part()

    def length(self) -> int | None:
        total = 0
        for _, is_video, paths in self._sequences:
            if not is_video:
                total += self._pace.used(len(paths))
            elif extras.has("video"):
                from rcnn_serve.video import files

                if None in (lengths := list(map(files.length, paths))):
                    return None
                total += self._pace.used(sum(filter(None, lengths)))
        return total

    def check(self, regions: LinesAndZones) -> None:
        for sequence in self._sequences if regions else ():
            with contextlib.suppress(images.ImageError):  # the run will name it
                for first in itertools.islice(self._inputs(sequence, lambda _: None, lambda _: None), 1):
                    picture = first.open()
                    regions.check_within(first.name, picture.width, picture.height)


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


def _pages(path: str, skip: Skip, note: Note) -> Iterator[Input]:
    if pages.is_animated(path):
        note(f"Left out: all but the first frame of the animation {path}.")
    if bands := pages.band_note(path):
        note(f"{path} {bands}")
    try:
        yield from Input.of(path, path).pages()
    except (images.ImageError, MemoryError) as error:
        skip(f"{path} {str(error) or images.NO_MEMORY}")
