"""The one path from image files to detections, behind every route."""

import asyncio
import contextlib
import math
from collections.abc import Coroutine, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from app import metrics
from app.errors import ServiceError
from app.pipeline.memory import Lane
from app.pipeline.ticket import Ticket, Upload
from model.config import InputSpec
from model.imaging import drawing, images, views
from model.imaging.detections import Detections, LabelledBox
from model.imaging.views import View
from model.inference.filtering import Filter, UnknownLabelError
from model.inference.walk import Walk

T = TypeVar("T")

_HEADER_COPIES = 3  # of a file, while its header is read
_VIEW_BYTES = 16  # for each pixel of a view, while it is resized and padded
_UNSMOOTHED_BYTES = 10  # for each pixel of an image that is resized as torchvision does it
_DRAWING_BYTES = 8  # for each pixel: the image, and the copy that is drawn on


class Outcome(NamedTuple):
    name: str
    width: int
    height: int
    found: Detections

    def boxes(self, classes: Sequence[str]) -> list[LabelledBox]:
        return self.found.labelled(classes)


class _Opened(NamedTuple):
    name: str
    image: images.EncodedImage
    cost: int  # bytes, to decode and render it
    tiles: int


async def detect(ticket: Ticket, uploads: Sequence[Upload], wanted: Filter) -> list[Outcome]:
    runner, manifest = ticket.runner, ticket.runner.manifest
    spec = manifest.config.input
    if wanted.labels:
        try:
            wanted.classes(manifest)  # so that a misspelt label costs no inference
        except UnknownLabelError as error:
            raise ServiceError(422, str(error)) from None
    ticket.claim_queue(len(uploads))
    async with _reading_headers(ticket, uploads) as lane:
        opened = await lane.run(lambda: [_open(ticket, upload) for upload in uploads])
    ticket.count(len(uploads), sum(each.tiles for each in opened))
    turns = asyncio.Semaphore(runner.admission.turns)

    async def whole(each: _Opened) -> tuple[int, int, Detections]:
        async with turns:
            async with ticket.memory.hold(each.cost, each.name) as lane:  # not while it waits for the model
                width, height, pixels = await lane.run(_decode_and_render, spec, each)
            walk = Walk(spec, width, height)
            return width, height, walk.merge([await runner.infer(ticket.job, pixels, walk.views[0].size)])

    async def tiled(each: _Opened) -> tuple[int, int, Detections]:
        async with ticket.memory.hold(each.cost, each.name) as lane:
            image = await lane.run(_decode, each.name, each.image)
            walk = Walk(spec, image.width, image.height)

            async def infer(view: View) -> Detections:
                async with turns:
                    return await runner.infer(ticket.job, await lane.run(walk.render, image, view), view.size)

            with contextlib.closing(image.pixels):
                results = await _all([infer(view) for view in walk.views])
        return image.width, image.height, await lane.run(walk.merge, results)

    answers = await _all([(tiled if each.tiles else whole)(each) for each in opened])
    for upload, (_, _, found) in zip(uploads, answers, strict=True):
        ticket.observe(upload, found)
    return [
        Outcome(each.name, width, height, wanted.apply(found, manifest))
        for each, (width, height, found) in zip(opened, answers, strict=True)
    ]


async def annotate(ticket: Ticket, upload: Upload, wanted: Filter) -> bytes:
    """The image at full size as a JPEG, with its detections drawn."""

    def open_at_full_size() -> tuple[images.EncodedImage, int]:
        with _naming(upload.name):
            image = images.EncodedImage(upload.data, int(ticket.settings.max_megapixels * 1e6))
            return image, max(image.peak_bytes(), _DRAWING_BYTES * math.prod(image.stored_size))

    async with _reading_headers(ticket, [upload]) as lane:
        image, cost = await lane.run(open_at_full_size)
    if max(image.stored_size) > 65_500:
        raise ServiceError(413, f"{upload.name} is too long for a JPEG, which has 65,500 pixels a side at most.")
    ticket.memory.check(cost, upload.name)
    (outcome,) = await detect(ticket, [upload], wanted)
    marks = drawing.marks(outcome.found, ticket.runner.manifest.classes)

    def draw() -> bytes:
        with _naming(upload.name):
            return drawing.to_jpeg(drawing.draw(image.decode(), marks))

    async with ticket.memory.hold(cost, upload.name) as lane:
        return await lane.run(draw)


def _reading_headers(ticket: Ticket, uploads: Sequence[Upload]) -> contextlib.AbstractAsyncContextManager[Lane]:
    largest = max(uploads, key=lambda upload: len(upload.data))
    return ticket.memory.hold(_HEADER_COPIES * len(largest.data), largest.name)


def _open(ticket: Ticket, upload: Upload) -> _Opened:
    spec = ticket.runner.manifest.config.input
    with _naming(upload.name):
        image = images.EncodedImage(upload.data, int(ticket.settings.max_megapixels * 1e6))
        image.reduce(partial(views.decoding_scale, spec))
        cost = image.peak_bytes() + _VIEW_BYTES * spec.short_side * spec.long_side
    if spec.resampling != "smooth":
        cost += _UNSMOOTHED_BYTES * math.prod(image.stored_size)
    ticket.memory.check(cost, upload.name)
    return _Opened(upload.name, image, cost, len(views.plan(spec, *image.stored_size)) - 1)


def _decode(name: str, image: images.EncodedImage) -> images.DecodedImage:
    with _naming(name), metrics.DECODE_SECONDS.time():
        return image.decode()


def _decode_and_render(spec: InputSpec, opened: _Opened) -> tuple[int, int, np.ndarray]:
    image = _decode(opened.name, opened.image)
    walk = Walk(spec, image.width, image.height)
    return image.width, image.height, walk.render(image, walk.views[0])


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
