"""What was found in one image, as the Python API, `predict` and the service give it."""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from types import ModuleType
from typing import Any, Self

import numpy as np
from PIL import Image

from model import labels as class_names
from model.errors import UserError
from model.imaging import drawing
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage, ImageError
from model.imaging.inputs import Input
from model.inference.filtering import class_id

_NOTEBOOK_SIDE = 1280


class Labels(list[str]):  # noqa: PLW1641
    """A list of class names that, like an array, gives a mask when compared with one name, and takes a mask."""

    def __eq__(self, other: object) -> Any:
        return np.array([name == other for name in self], bool) if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other) if isinstance(other, str) else super().__ne__(other)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice | list) or np.ndim(which):
            return Labels(np.array(self, object)[which])
        return super().__getitem__(which)


@dataclass(frozen=True, eq=False)
class Prediction:
    """What was found in one image or frame, by falling score. `Predictor` makes it.

    A box is `(xmin, ymin, xmax, ymax)` in pixels, from the top-left corner of the upright image.

    Attributes:
        name: The image's path, or its place among the arguments, such as `images[2]`.
        width: Of the upright image, in pixels.
        height: Of the upright image, in pixels.
        boxes: float32 `[N, 4]`.
        scores: float32 `[N]`, from 0 to 1.
        labels: A list of N class names. Like an array, it gives a mask when it is compared with one name.
        class_ids: `[N]`, positions in `Predictor.classes`.
        frame: In a stream, the frame's number, from 0. Otherwise None.
        time: In a stream, seconds from the first frame. None for images without `fps`.
        clock: When the frame arrived from a camera. Otherwise None.
        tracks: With tracking, `[N]` numbers from 1, each of which stays with its object. Otherwise None.
        lines: The crossings so far, as in `lines["door"]["in"]["person"]`.
        zones: What is inside now, as in `zones["till"]["person"]`.

    Example:
        >>> result = Predictor()("street.jpg")
        >>> people = result.boxes[result.labels == "person"]
    """

    name: str
    width: int
    height: int
    boxes: np.ndarray
    scores: np.ndarray
    labels: Labels
    class_ids: np.ndarray = field(repr=False)
    _class_names: Sequence[str] = field(repr=False)
    _input: Input = field(repr=False)
    frame: int | None = None
    time: float | None = None
    clock: datetime | None = None
    tracks: np.ndarray | None = None
    lines: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    zones: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, image: Input, width: int, height: int, found: Detections, names: Sequence[str], **more: Any) -> Self:
        labels = Labels(names[index] for index in found.classes.tolist())
        return cls(image.name, width, height, found.boxes, found.scores, labels, found.classes, names, image, **more)

    @property
    def detections(self) -> Detections:
        return Detections(self.boxes, self.scores, self.class_ids)

    def __len__(self) -> int:
        """The number of detections.

        Example:
            >>> people = len(result["person"])
        """
        return len(self.scores)

    def __bool__(self) -> bool:
        """True even without detections, as an object is that has no length: it is still a result."""
        return True

    def __contains__(self, label: str) -> bool:
        """Whether an object of a class was found.

        Args:
            label: The class's name. Letter case and spacing do not count.

        Returns:
            False if none was found, and if the model has no such class.

        Example:
            >>> if "person" in result:
            ...     print("Somebody is there.")
        """
        if not isinstance(label, str):
            raise UserError(f"`in` takes a class name, not {label!r}.")
        return class_names.find(label, self._class_names) in self.class_ids.tolist()

    def __iter__(self) -> Iterator[Self]:
        """Each detection as a result of its own.

        Example:
            >>> for found in result:
            ...     print(found.labels[0], found.boxes[0])
        """
        return (self[position] for position in range(len(self)))

    def __getitem__(self, which: Any) -> Self:
        """Some of the detections.

        Args:
            which: A mask, a class name, several names, a slice, a position or several.

        Returns:
            A result for the same image, with those detections alone.

        Raises:
            UserError: The model has no class of that name.

        Example:
            >>> sure = result[result.scores > 0.8]
            >>> pets = result["cat", "dog"]
        """
        names = [which] if isinstance(which, str) else which
        if isinstance(names, list | tuple | set) and all(isinstance(name, str) for name in names):
            which = np.isin(self.class_ids, np.array([class_id(name, self._class_names) for name in names], int))
        rows = np.atleast_1d(np.arange(len(self))[which])
        boxes, scores, class_ids = self.detections.select(rows)
        tracks = None if self.tracks is None else self.tracks[rows]
        return replace(self, boxes=boxes, scores=scores, labels=self.labels[rows], class_ids=class_ids, tracks=tracks)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, ready for JSON.

        Returns:
            An entry of `results` in the reply of `/detect`. In a stream, a line of `rcnn-serve predict`.

        Example:
            >>> for found in result.to_dict()["detections"]:
            ...     print(found["label"], found["score"], found["box"]["xmin"])
        """
        detections: list[dict[str, Any]] = [
            {"label": label, "score": score, "box": {"xmin": xmin, "ymin": ymin, "xmax": xmax, "ymax": ymax}}
            for label, score, xmin, ymin, xmax, ymax in self.detections.labelled(self._class_names)
        ]
        if self.tracks is not None:
            detections = [each | {"track": track} for each, track in zip(detections, self.tracks.tolist(), strict=True)]
        entry = {
            "name": self.name,
            "frame": self.frame,
            "time": self.time and round(self.time, 3),
            "clock": self.clock and self.clock.isoformat(timespec="milliseconds"),
            "page": self._input.page,
            "width": self.width,
            "height": self.height,
            "detections": detections,
            "lines": self.lines or None,
            "zones": self.zones or None,
        }
        return {key: value for key, value in entry.items() if value is not None}

    def to_pandas(self) -> Any:
        """The result as a table. It needs `pandas`.

        Returns:
            A DataFrame with a row for each detection, and the columns `name`, `label`, `class_id`, `score`, `xmin`,
            `ymin`, `xmax` and `ymax`. A stream adds `frame`, `time`, `clock` and `track`, where it has them.

        Example:
            >>> table = pandas.concat(result.to_pandas() for result in predictor.stream("photos"))
        """
        columns = {"name": [self.name] * len(self), "label": list(self.labels), "class_id": self.class_ids}
        columns |= {"score": self.scores, **dict(zip(("xmin", "ymin", "xmax", "ymax"), self.boxes.T, strict=True))}
        more = {"frame": self.frame, "time": self.time, "clock": self.clock, "track": self.tracks}
        return _library("pandas").DataFrame(columns | {key: value for key, value in more.items() if value is not None})

    def to_supervision(self) -> Any:
        """The result for supervision's annotators, zones and datasets. It needs `supervision`.

        Returns:
            A `supervision.Detections`, with the labels as its `class_name` and the tracks as its `tracker_id`.

        Example:
            >>> blurred = supervision.BlurAnnotator().annotate(image, result["person"].to_supervision())
        """
        return _library("supervision").Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.class_ids.astype(int),
            tracker_id=None if self.tracks is None else self.tracks.copy(),
            data={"class_name": np.array(self.labels, str)},
        )

    def crops(self) -> list[Image.Image]:
        """Cut out each detection.

        Returns:
            A PIL image for each box, at full size, with every pixel that the box touches.

        Raises:
            UserError: The image's file, which is read again, has been changed or removed.

        Example:
            >>> for number, crop in enumerate(result["dog"].crops()):
            ...     crop.save(f"dog-{number}.jpg")
        """
        if not len(self):
            return []
        pixels = self._picture().pixels
        starts = np.floor(self.boxes[:, :2]).clip(0, np.subtract(pixels.size, 1))
        ends = np.ceil(self.boxes[:, 2:]).clip(starts + 1, pixels.size)
        return [pixels.crop(box) for box in np.hstack([starts, ends]).astype(int).tolist()]

    def draw(self) -> Image.Image:
        """Draw the detections. A notebook shows this for a result that ends a cell.

        Returns:
            A new PIL image: the upright image at full size, with boxes and captions.

        Raises:
            UserError: The image's file, which is read again, has been changed or removed.

        Example:
            >>> result.draw().save("boxes.jpg")
        """
        return drawing.draw(self._picture(), drawing.marks(self.detections, self._class_names))

    def _picture(self) -> DecodedImage:
        with naming(self._input):
            return self._input.open()

    def _repr_jpeg_(self) -> bytes:
        """What a notebook shows."""
        image = self.draw()
        image.thumbnail((_NOTEBOOK_SIDE, _NOTEBOOK_SIDE))
        return drawing.to_jpeg(image)


@contextmanager
def naming(image: Input) -> Iterator[None]:
    """For reading an image again: an error starts with its name."""
    try:
        yield
    except ImageError as error:
        raise type(error)(f"{image.title} {error}") from error


def _library(name: str) -> ModuleType:
    if not importlib.util.find_spec(name):
        raise UserError(f"to_{name}() needs {name}. Run `pip install {name}`.")
    return importlib.import_module(name)
