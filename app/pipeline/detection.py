"""The one path from image files to detections, behind every route."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from app import metrics
from app.api.intake import Ticket
from app.api.uploads import Upload
from app.errors import ServiceError
from model.imaging import drawing, images, views
from model.imaging.detections import Detections
from model.imaging.views import View
from model.inference.filtering import Filter, UnknownLabelError
from model.inference.walk import Walk

T = TypeVar("T")

_BYTES_PER_PIXEL = 8  # Pillow's four, and as many again for a converted or rotated copy


class Outcome(NamedTuple):
    name: str
    width: int
    height: int
    found: Detections


async def detect(ticket: Ticket, uploads: Sequence[Upload], wanted: Filter) -> list[Outcome]:
    manifest = ticket.runner.manifest
    try:
        wanted.classes(manifest)  # so that a misspelt label costs no inference
    except UnknownLabelError as error:
        raise ServiceError(422, str(error)) from None
    ticket.claim_queue(len(uploads))
    opened = await ticket.in_pool(lambda: [_open(ticket, upload) for upload in uploads])
    ticket.add_tiles(len(uploads), sum(tiles for _, _, tiles in opened))
    # Only so many of one request's views wait at a time, so that other requests get in between.
    turns = asyncio.Semaphore(2 * ticket.runner.max_batch)

    async def infer(walk: Walk, picture: images.DecodedImage, view: View) -> Detections:
        async with turns:
            return await ticket.runner.infer(await ticket.in_pool(walk.render, picture, view), view.size)

    async def one(name: str, photo: images.EncodedImage, pixel_count: int) -> Outcome:
        spec = manifest.config.input
        async with ticket.pixels.hold(pixel_count * _BYTES_PER_PIXEL):
            picture = await ticket.in_pool(_decode, name, photo)
            walk = Walk(spec, picture.width, picture.height)
            plan = walk.views
            if len(plan) > 1:
                results = await _all(infer(walk, picture, view) for view in plan)
            else:  # its full-size pixels need not wait for the model
                pixels = await ticket.in_pool(walk.render, picture, plan[0])
            width, height = picture.width, picture.height
            picture.pixels.close()
        if len(plan) > 1:
            found = await ticket.in_pool(walk.merge, results)
        else:
            async with turns:
                found = walk.merge([await ticket.runner.infer(pixels, plan[0].size)])
        return Outcome(name, width, height, wanted.apply(found, manifest))

    return await _all(one(upload.name, photo, count) for upload, (photo, count, _) in zip(uploads, opened, strict=True))


async def annotate(ticket: Ticket, upload: Upload, wanted: Filter) -> bytes:
    """The image at full size as a JPEG, with its detections drawn."""
    (outcome,) = await detect(ticket, [upload], wanted)
    if max(outcome.width, outcome.height) > 65_500:
        raise ServiceError(413, f"{upload.name} is too long for a JPEG, which has 65,500 pixels a side at most.")
    marks = drawing.marks(outcome.found, ticket.runner.manifest.classes)
    pixel_count = outcome.width * outcome.height
    async with ticket.pixels.hold(pixel_count * _BYTES_PER_PIXEL):
        return await ticket.in_pool(
            lambda: drawing.to_jpeg(drawing.draw(images.decode(upload.data, None, pixel_count), marks))
        )


def _open(ticket: Ticket, upload: Upload) -> tuple[images.EncodedImage, int, int]:
    """The checked header, how many pixels decoding will give, and how many tiles."""
    spec = ticket.runner.manifest.config.input
    with _naming(upload.name):
        photo = images.EncodedImage(upload.data, int(ticket.settings.max_megapixels * 1e6))
        return photo, photo.reduce(partial(views.decoding_scale, spec)), len(views.plan(spec, *photo.stored_size)) - 1


def _decode(name: str, photo: images.EncodedImage) -> images.DecodedImage:
    with _naming(name), metrics.DECODE_SECONDS.time():
        return photo.decode()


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


async def _all(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """In order. The first failure cancels the rest."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
