"""From image files to the views that a version runs, within the memory budget."""

import asyncio
import contextlib
import math
from collections.abc import Coroutine, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from app import metrics
from app.errors import ServiceError
from app.serving.memory import Memory
from app.serving.query import Upload
from app.worker.admission import Job
from app.worker.loaded_version import LoadedVersion
from model.config import InputSpec
from model.imaging import drawing, images, merging, pages, rendering, saving, views
from model.imaging.detections import Detections
from model.imaging.views import View
from model.inference.masks import MaskChoice

T = TypeVar("T")

_HEADER_COPIES = 3  # of a file, while its header is read
_VIEW_BYTES = 16  # for each pixel of a view, while it is resized and padded
_UNSMOOTHED_BYTES = 10  # for each pixel of an image that is resized as torchvision does it
_DRAWING_BYTES = 8  # for each pixel: the image, and the copy that is drawn on


class Opened(NamedTuple):
    """An image of which only the header has been read."""

    name: str
    encoded: images.EncodedImage
    cost: int  # bytes, to decode it and work on it
    tiles: int = 0
    notes: Sequence[str] = ()  # on what is left out. Each continues a sentence that starts with its name


class Found(NamedTuple):
    width: int
    height: int
    detections: Detections  # before any filter


class ImagePipeline:
    def __init__(self, memory: Memory, max_megapixels: float) -> None:
        self._memory, self._max_pixels = memory, int(max_megapixels * 1e6)

    async def open(self, uploads: Sequence[Upload], spec: InputSpec) -> list[Opened]:
        """Refuses any that is no image, or could never fit."""
        largest = max(uploads, key=lambda upload: len(upload.data))
        async with self._memory.hold(_HEADER_COPIES * len(largest.data), largest.name) as lane:
            return await lane.run(lambda: [self._open(upload, spec) for upload in uploads])

    async def detect(
        self, opened: Sequence[Opened], version: LoadedVersion, job: Job, masks: MaskChoice | None = None
    ) -> list[Found]:
        """Each is decoded only shortly before its turn, so that a long queue holds files and not pixels."""
        turns = asyncio.Semaphore(version.admission.turns)
        ways = [self._tiled if each.tiles else self._whole for each in opened]
        return await _all([way(each, version, job, turns, masks) for way, each in zip(ways, opened, strict=True)])

    async def open_for_drawing(self, upload: Upload) -> Opened:
        async with self._memory.hold(_HEADER_COPIES * len(upload.data), upload.name) as lane:
            return await lane.run(self._open_at_full_size, upload)

    async def draw(self, image: Opened, found: Detections, classes: Sequence[str]) -> bytes:
        async with self._memory.hold(image.cost, image.name) as lane:
            return await lane.run(_draw, image, found, classes)

    async def _whole(
        self, image: Opened, version: LoadedVersion, job: Job, turns: asyncio.Semaphore, masks: MaskChoice | None
    ) -> Found:
        spec = version.input
        async with turns:
            async with self._memory.hold(image.cost, image.name) as lane:  # not while it waits for the model
                width, height, planned, pixels = await lane.run(_decode_and_render, image, spec)
            result = await version.infer(job, pixels, planned[0].size, masks)
        return Found(width, height, merging.merge(spec, planned, [result]))

    async def _tiled(
        self, image: Opened, version: LoadedVersion, job: Job, turns: asyncio.Semaphore, masks: MaskChoice | None
    ) -> Found:
        spec = version.input
        async with self._memory.hold(image.cost, image.name, is_slow=True) as lane:
            decoded = await lane.run(_decode, image)
            planned = views.plan(spec, decoded.width, decoded.height)

            async def infer(view: View) -> Detections:
                async with turns:
                    pixels = await lane.run(rendering.render, decoded, view)
                    return await version.infer(job, pixels, view.size, masks and masks.among(len(planned)))

            with contextlib.closing(decoded.pixels):
                results = await _all([infer(view) for view in planned])
        return Found(decoded.width, decoded.height, await lane.run(merging.merge, spec, planned, results))

    def _open(self, upload: Upload, spec: InputSpec) -> Opened:
        with _naming(upload.name):
            image = images.EncodedImage(upload.data, self._max_pixels, rule=spec.contrast)
            image.reduce(partial(views.decoding_scale, spec))
            cost = image.peak_bytes() + _VIEW_BYTES * spec.short_side * spec.long_side
            tiles = len(views.plan(spec, *image.stored_size)) - 1
            notes = [image.note, "has several pages, of which the first is read." * image.has_several_pages()]
            notes.append("is an animation, of which the first frame is read." * pages.is_animated(upload.data))
        if spec.resampling != "smooth":
            cost += _UNSMOOTHED_BYTES * math.prod(image.stored_size)
        self._memory.check(cost, upload.name)
        return Opened(upload.name, image, cost, tiles, [note for note in notes if note])

    def _open_at_full_size(self, upload: Upload) -> Opened:
        with _naming(upload.name):
            image = images.EncodedImage(upload.data, self._max_pixels)
            cost = max(image.peak_bytes(), _DRAWING_BYTES * math.prod(image.stored_size))
        if max(image.stored_size) > saving.JPEG_SIDE:
            raise ServiceError(413, f"{upload.name} is too long for a JPEG, which has 65,500 pixels a side at most.")
        self._memory.check(cost, upload.name)
        return Opened(upload.name, image, cost)


def _decode(image: Opened) -> images.DecodedImage:
    with _naming(image.name), metrics.DECODE_SECONDS.time():
        return image.encoded.decode()


def _decode_and_render(image: Opened, spec: InputSpec) -> tuple[int, int, Sequence[View], np.ndarray]:
    decoded = _decode(image)
    planned = views.plan(spec, decoded.width, decoded.height)
    return decoded.width, decoded.height, planned, rendering.render(decoded, planned[0])


def _draw(image: Opened, found: Detections, classes: Sequence[str]) -> bytes:
    with _naming(image.name):
        return drawing.to_jpeg(drawing.draw(image.encoded.decode(), drawing.marks(found, classes)))


@contextlib.contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except images.ImageError as error:
        status = {images.ImageTooLargeError: 413, images.UnsupportedImageError: 415}.get(type(error), 400)
        raise ServiceError(status, f"{name} {error}") from None
    except MemoryError:
        raise ServiceError(
            503, f"There is not enough memory to decode {name} now. Try again, or scale it down."
        ) from None


async def _all(jobs: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """In order. The first failure cancels the rest."""
    if len(jobs) == 1:
        return [await jobs[0]]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
