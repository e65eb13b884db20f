"""Detecting in many images: threads decode ahead while the model runs batches, in bounded memory."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple

import numpy as np

from model import runtime
from model.config import InputSpec, Shape
from model.imaging import merging, rendering, views
from model.imaging.detections import Detections
from model.imaging.images import NO_MEMORY, ImageError, ImageTooLargeError
from model.imaging.inputs import Input
from model.imaging.views import View
from model.inference import masks
from model.inference.backend import DEFAULT_BATCH, Backend
from model.inference.filtering import Filter
from model.inference.loading import Loaded
from model.inference.masks import MaskChoice
from model.inference.prediction import Prediction
from model.store.manifest import Description

_GROUP = 8  # images among which batches are formed: photos of several shapes would leave them half empty
_FEW_VIEWS = 40  # so many are rendered ahead, which frees their image. More are rendered as the model takes them


class _Rendered(NamedTuple):
    width: int
    height: int
    spec: InputSpec
    views: Sequence[View]
    pixels: Callable[[View], np.ndarray]  # [H, W, 3]


def predict_all(
    loaded: Loaded, model: Description, inputs: Iterable[Input], wanted: Filter, ahead: bool = True
) -> Iterator[tuple[Input, Prediction | ImageError]]:
    """In the order of `inputs`, which is read only a little ahead. Not at all without `ahead`, as for a camera."""
    spec, batch_size = model.config.input, DEFAULT_BATCH["gpu" if loaded.gpu else "cpu"]
    group_size = 1 if spec.tiling else _GROUP  # one image's tiles fill batches, and memory, by themselves
    choice = wanted.mask_choice(model)
    for group in (
        _rendered_groups(spec, iter(inputs), group_size) if ahead else ([(i, _alone(spec, i))] for i in inputs)
    ):
        results = iter(_detect(loaded.backend, [i for _, i in group if isinstance(i, _Rendered)], batch_size, choice))
        for each, image in group:
            found = image if isinstance(image, ImageError) else next(results)
            if isinstance(found, ImageError):
                yield each, type(found)(f"{each.title} {found}")
                continue
            assert isinstance(image, _Rendered)
            yield each, Prediction.of(each, image.width, image.height, wanted.apply(found, model), model.classes)


def _rendered_groups(
    spec: InputSpec, inputs: Iterator[Input], size: int
) -> Iterator[list[tuple[Input, _Rendered | ImageError]]]:
    """The next group is being rendered while the caller works on this one."""
    # On every core at once: the model's threads wait for each other, so one that is held up stalls them all.
    with ThreadPoolExecutor(min(runtime.usable_cores(), size), "decode") as pool:
        current: list[tuple[Input, Future[_Rendered | ImageError]]] = []
        while True:
            following = [(each, pool.submit(_render, spec, each)) for each in itertools.islice(inputs, size)]
            if current:
                if any(isinstance(future.exception(), MemoryError) for _, future in current):
                    wait([future for _, future in (*current, *following)])  # the others may have taken it
                yield [(each, _outcome(spec, each, future)) for each, future in current]
            if not (current := following):
                return


def _outcome(spec: InputSpec, each: Input, future: Future[_Rendered | ImageError]) -> _Rendered | ImageError:
    """An image that ran out of memory goes again, alone."""
    if not isinstance(error := future.exception(), MemoryError):
        return future.result()
    error.__traceback__ = None  # which holds the pixels
    return _alone(spec, each)


def _alone(spec: InputSpec, each: Input) -> _Rendered | ImageError:
    try:
        return _render(spec, each)
    except MemoryError:
        return ImageTooLargeError(NO_MEMORY)


def _render(spec: InputSpec, each: Input) -> _Rendered | ImageError:
    try:
        image = each.open(spec)
        planned = views.plan(spec, image.width, image.height)
    except ImageError as error:
        return error
    render: Callable[[View], np.ndarray] = partial(rendering.render, image)
    if len(planned) <= _FEW_VIEWS:
        render = {view: render(view) for view in planned}.__getitem__
    return _Rendered(image.width, image.height, spec, planned, render)


def _detect(
    backend: Backend, group: Sequence[_Rendered], batch_size: int, choice: MaskChoice | None
) -> list[Detections | ImageError]:
    """If the model fails, each image goes again alone, so that one takes no other with it."""
    try:
        return list(_run(backend, group, batch_size, choice))
    except Exception as error:  # each runtime has its own kinds
        if len(group) == 1:
            return [ImageError(f"made the model fail ({type(error).__name__}: {str(error).strip()[:300]}).")]
    return [found for image in group for found in _detect(backend, [image], batch_size, choice)]


def _run(
    backend: Backend, group: Sequence[_Rendered], batch_size: int, choice: MaskChoice | None
) -> Iterator[Detections]:
    """Views of one padded shape share batches, whichever image they show."""
    planned = [view for image in group for view in image.views]
    pixels = [image.pixels for image in group for _ in image.views]
    choices = [choice and choice.among(len(image.views)) for image in group for _ in image.views]
    by_shape: dict[Shape, list[int]] = defaultdict(list)
    for index, view in enumerate(planned):
        by_shape[view.shape].append(index)
    found: dict[int, Detections] = {}
    for indices in by_shape.values():
        for start in range(0, len(indices), batch_size):
            batch = indices[start : start + batch_size]
            stacked = np.stack([pixels[i](planned[i]) for i in batch])
            results = masks.detect(backend, stacked, [planned[i].size for i in batch], [choices[i] for i in batch])
            found.update(zip(batch, results, strict=True))
    in_order = (found[index] for index in range(len(planned)))
    return (merging.merge(image.spec, image.views, [next(in_order) for _ in image.views]) for image in group)
