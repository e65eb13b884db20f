"""`Predictor`: a stored model as a Python callable."""

import functools
import logging
import numbers
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, get_args, overload

from PIL import Image

from model import extras
from model.errors import UserError
from model.imaging.images import ImageError
from model.imaging.inputs import ImageLike, Input
from model.inference import sizes
from model.inference.backend import BackendChoice, DeviceChoice, PrecisionChoice
from model.inference.filtering import Filter, Threshold, checked_filter
from model.inference.loading import Loaded, load
from model.inference.prediction import Prediction
from model.inference.streaming import predict_all
from model.store.locate import locate
from model.store.manifest import Manifest
from rcnn_serve.given import as_input
from rcnn_serve.predict import sources
from rcnn_serve.predict.results import results
from rcnn_serve.video import site
from rcnn_serve.video.regions import LinesAndZones

_log = logging.getLogger("rcnn_serve")

Classes = str | int | Iterable[str | int]  # names, or positions in `Predictor.classes`

# TensorFlow reads these as it starts. Version 2.22 can hang with oneDNN on.
_TENSORFLOW_VARIABLES = {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}


class _Options(NamedTuple):
    image_size: int | None
    tile: bool | None
    backend: BackendChoice
    precision: PrecisionChoice
    device: DeviceChoice


class Predictor:
    """A model that is loaded once, and then called with images.

    Several threads may call one predictor. It can be pickled, as for a pool of processes: each of them loads the same
    version from its folder, once.

    Args:
        model: A store, a version's folder, a run's export, or `"default"` for the default model. Without it, the
            store `$DETECTOR_STORE` or `./model-store`, or the default model while that has none.
        name: One of a store's named models.
        image_size: The long side to run at, from 64 to 2048. The default is the size that the model was trained at.
        tile: Whether to search large images in tiles too. The default is as the model was trained, with a row of
            tiles along a long image such as a panorama.
        backend: `"onnx"` or `"tensorflow"`.
        precision: `"float32"`, `"float16"` or `"int8"`.
        device: `"cpu"` or `"gpu"`.

    Raises:
        UserError: The model is missing or damaged, or cannot run as asked.

    Example:
        >>> from rcnn_serve import Predictor
        >>> predictor = Predictor("model-store")
        >>> print(predictor("street.jpg").labels)
    """

    def __init__(
        self,
        model: str | Path | None = None,
        name: str | None = None,
        *,
        image_size: int | None = None,
        tile: bool | None = None,
        backend: BackendChoice = "auto",
        precision: PrecisionChoice = "auto",
        device: DeviceChoice = "auto",
    ) -> None:
        for choice, kind in ((backend, BackendChoice), (precision, PrecisionChoice), (device, DeviceChoice)):
            if choice not in get_args(kind):
                raise UserError(f"{choice!r} is none of {', '.join(get_args(kind))}.")
        if image_size is not None:
            image_size = sizes.checked_size(image_size)
        folder, stored = locate(model, name)
        self._options = _Options(image_size, tile, backend, precision, device)
        self._folder, self._stored = folder.resolve(), stored.model_dump_json()
        self._manifest = sizes.resized(stored, image_size, tile)
        self._loaded: Loaded | None = _load(folder, stored, self._options)

    def __getstate__(self) -> dict[str, Any]:
        """The copy loads at its first call: an error while it is unpickled would hang a pool."""
        return self.__dict__ | {"_loaded": None}

    @property
    def classes(self) -> list[str]:
        """The names of the model's classes, in the order that `Prediction.class_ids` counts them.

        Example:
            >>> Predictor("default").classes[:3]
            ['person', 'bicycle', 'car']
        """
        return list(self._manifest.classes)

    @overload
    def __call__(
        self,
        images: ImageLike,
        threshold: Threshold = None,
        *,
        labels: Classes | None = None,
        max_detections: int | None = None,
        masks: bool = False,
    ) -> Prediction: ...

    @overload
    def __call__(
        self,
        images: list[ImageLike] | tuple[ImageLike, ...],
        threshold: Threshold = None,
        *,
        labels: Classes | None = None,
        max_detections: int | None = None,
        masks: bool = False,
    ) -> list[Prediction]: ...

    def __call__(
        self,
        images: ImageLike | list[ImageLike] | tuple[ImageLike, ...],
        threshold: Threshold = None,
        *,
        labels: Classes | None = None,
        max_detections: int | None = None,
        masks: bool = False,
    ) -> Prediction | list[Prediction]:
        """Detect the objects in one image, or in each of a list, which runs in batches.

        Args:
            images: A path, a file's bytes, a PIL image, or a `uint8` array of RGB, RGBA or grey pixels, shaped
                `[height, width, channels]`. Or a list of those. OpenCV's arrays are BGR: pass `array[..., ::-1]`.
            threshold: The lowest score to keep, or a dict of them by class name, where the key None stands for the
                other classes. A class without one has the model's recommended threshold.
            labels: Only these classes, as names or as positions in `classes`. An empty list keeps none.
            max_detections: Only the best so many of each image.
            masks: Also outline each object, for the result's `masks`, `polygons`, `areas` and `rotated_boxes`.

        Returns:
            A `Prediction`, or for a list of images a list of them in the same order.

        Raises:
            UserError: An image cannot be read, has several pages or is an animation, or an argument is wrong.

        Example:
            >>> result = predictor("street.jpg", threshold={"person": 0.6})
            >>> results = predictor(["a.jpg", "b.jpg"], labels=["car", "bus"])
        """
        wanted = self._filter(threshold, labels, max_detections, masks)
        if isinstance(images, list | tuple):
            return self._predict((as_input(image, f"images[{n}]") for n, image in enumerate(images)), wanted)
        return self._predict(iter([as_input(images, "image")]), wanted)[0]

    def stream(
        self,
        source: int | ImageLike | Iterable[ImageLike] | Mapping[str, Any],
        threshold: Threshold = None,
        *,
        labels: Classes | None = None,
        max_detections: int | None = None,
        masks: bool = False,
        every: int = 1,
        track: bool = False,
        lines: Mapping[str, Sequence[Any]] | None = None,
        zones: Mapping[str, Sequence[Any]] | None = None,
        fps: float | None = None,
        join: bool = False,
        skip_still: bool = True,
    ) -> Generator[Prediction]:
        """Detect, and optionally follow and count, the objects in a video, a camera or many images, one by one.

        The arguments are checked now, and the source is opened when the first result is asked for.

        Args:
            source: A video, a stream's address, a camera's number, a folder, a pattern such as `"**/*.jpg"`, a TIFF
                of several pages, or an iterable of images. Several cameras are a dict by name, whose values are
                each an address, or a dict with a `source` and its own `lines` and `zones`.
            threshold: As in a call.
            labels: As in a call.
            max_detections: As in a call.
            masks: As in a call.
            every: Use every so many frames.
            track: Give each object a number that stays with it. `lines` and `zones` imply it.
            lines: By name, the `(x1, y1, x2, y2)` of each line whose crossings are counted.
            zones: By name, the corners of each area whose objects are counted.
            fps: The rate of images, and of a video that has no times of its own.
            join: Read the videos of a folder, a pattern or a list as the parts of one recording.
            skip_still: Give a frame that has not changed the boxes of the one before, without running the model.

        Returns:
            A generator of a `Prediction` for each frame or image. Closing it lets a camera go.

        Raises:
            UserError: An argument is wrong or, from the generator, the source cannot be read.

        Example:
            >>> for result in predictor.stream("door.mp4", labels="person", lines={"door": (320, 0, 320, 480)}):
            ...     print(result.time, result.lines["door"]["in"])
        """
        if not isinstance(source, Iterable | numbers.Integral | os.PathLike | Image.Image):
            raise UserError(f"source is {type(source).__name__}. Pass a path, a camera's address or number, or images.")
        wanted = self._filter(threshold, labels, max_detections, masks)
        regions = LinesAndZones.of(lines, zones)
        cameras = site.of_tables(source, lines, zones) if isinstance(source, Mapping) else None
        if track := track or bool(regions) or any(camera.regions for camera in (cameras or {}).values()):
            extras.require("track", "Tracking")
        pace = sources.Pace.of(every, fps, track, in_sequence=True, join=join, skips_stills=skip_still)

        def generate() -> Generator[Prediction]:
            failures: list[str] = []  # raised last, since frames from before a video's cut are still on their way

            def skip(reason: str) -> None:
                failures.append(reason)
                if cameras:  # the others may go on for ever
                    _log.warning(reason)

            opened = (
                sources.of_cameras(cameras, pace, skip, _log.warning)
                if cameras
                else sources.of_program(source, pace, skip, _log.warning)
            )
            with closing(opened):
                opened.check(regions)
                for _, result in results(self._model(), self._manifest, opened, wanted, regions if track else None):
                    if isinstance(result, ImageError):
                        raise result
                    yield result
            if failures:
                raise UserError("\n".join(failures))

        return generate()

    def _filter(self, threshold: Threshold, labels: Classes | None, max_detections: int | None, masks: bool) -> Filter:
        names = _names(labels, self.classes)
        wanted = replace(
            checked_filter(threshold, max_detections, names),
            keeps_none=labels is not None and not any(names),
            masks=bool(masks),
        )
        wanted.check(self._manifest)
        return wanted

    def _model(self) -> Loaded:
        self._loaded = self._loaded or _load_again(self._folder, self._stored, self._options)
        return self._loaded

    def _predict(self, inputs: Iterator[Input], wanted: Filter) -> list[Prediction]:
        predictions = []
        for _, result in predict_all(self._model(), self._manifest, inputs, wanted):
            if isinstance(result, ImageError):
                raise result
            predictions.append(result)
        return predictions


def _load(folder: Path, stored: Manifest, options: _Options) -> Loaded:
    spec = sizes.resized(stored, options.image_size, options.tile).config.input
    with _tensorflow_variables():
        return load(folder, stored, options.backend, options.precision, options.device, spec)


@functools.lru_cache(maxsize=4)  # a pool sends its function anew with each task
def _load_again(folder: Path, manifest: str, options: _Options) -> Loaded:
    _, stored = locate(folder)
    if stored.model_dump_json() != manifest:
        raise UserError(f"{folder} no longer holds the model that this predictor was made with. Make a new one.")
    return _load(folder, stored, options)


def _names(labels: Classes | None, classes: list[str]) -> list[str]:
    if labels is None:
        return []
    names = []
    for label in labels if isinstance(labels, Iterable) and not isinstance(labels, str | bytes) else [labels]:
        if isinstance(label, str):
            names.append(label)
            continue
        if isinstance(label, bool) or not isinstance(label, numbers.Integral) or not 0 <= int(label) < len(classes):
            raise UserError(f"labels: {label!r} is no class name, and no position from 0 to {len(classes) - 1}.")
        name = classes[int(label)]
        if str(label) in classes and name != str(label):
            raise UserError(f"labels: {label} could be the class '{label}', or {name!r} at that position. Pass a name.")
        names.append(name)
    return names


@contextmanager
def _tensorflow_variables() -> Iterator[None]:
    """Only while the model loads, and only where the host program has not chosen: the process is not ours."""
    added = {name: value for name, value in _TENSORFLOW_VARIABLES.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
