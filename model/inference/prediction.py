"""What was found in one image, as the Python API, `predict` and the service give it."""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from types import ModuleType
from typing import Any, Literal, Self, get_args

import numpy as np
from PIL import Image

from model import labels as class_names
from model.errors import UserError
from model.imaging import blurring, drawing, outlines
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage, ImageError
from model.imaging.inputs import Input
from model.imaging.outlines import Outline
from model.inference.filtering import class_id

MaskForm = Literal["polygons", "rle"]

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

    A box is `(xmin, ymin, xmax, ymax)` in pixels, from the top-left corner of the upright image. With
    `masks=True`, it also has `masks`, `polygons`, `areas` and `rotated_boxes`, each made when it is first read.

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
    _grids: np.ndarray | None = field(default=None, repr=False, kw_only=True)
    frame: int | None = None
    time: float | None = None
    clock: datetime | None = None
    tracks: np.ndarray | None = None
    lines: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    zones: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, image: Input, width: int, height: int, found: Detections, names: Sequence[str], **more: Any) -> Self:
        labels = Labels(names[index] for index in found.classes.tolist())
        columns = found.boxes, found.scores, labels, found.classes
        return cls(image.name, width, height, *columns, names, image, _grids=found.masks, **more)

    @property
    def detections(self) -> Detections:
        return Detections(self.boxes, self.scores, self.class_ids, self._grids)

    @cached_property
    def _outlines(self) -> list[Outline]:
        assert self._grids is not None
        return outlines.from_grids(self._grids, self.boxes)

    @cached_property
    def _rles(self) -> list[outlines.Rle]:
        return [outlines.to_rle(polygons, (self.height, self.width)) for polygons in self._polygons]

    @cached_property
    def _polygons(self) -> list[list[np.ndarray]]:
        return [outlines.polygons(outline) for outline in self._outlines]

    @cached_property
    def masks(self) -> np.ndarray | None:
        """bool `[N, height, width]`: each object's pixels. None without `masks=True`.

        It takes a byte for each pixel of the image and each object. Of a large photo, take one at a time.

        Example:
            >>> for found in predictor("street.jpg", masks=True):
            ...     colour = pixels[found.masks[0]].mean(0)
        """
        if self._grids is None:
            return None
        masks = np.zeros((len(self), self.height, self.width), bool)
        for mask, polygons, (left, top, right, bottom) in zip(masks, self._polygons, self._windows(), strict=True):
            mask[top:bottom, left:right] = outlines.in_window(polygons, (left, top, right, bottom))
        return masks

    @property
    def polygons(self) -> list[list[np.ndarray]] | None:
        """For each object, the points `[P, 2]` around each of its parts. None without `masks=True`.

        A polygon reaches a hole by a cut of no width, so filling it gives the mask.

        Example:
            >>> for part in result.polygons[0]:
            ...     ImageDraw.Draw(image).polygon(part.ravel().tolist(), "black")
        """
        return None if self._grids is None else [[part.copy() for part in parts] for parts in self._polygons]

    @property
    def areas(self) -> np.ndarray | None:
        """`[N]`: the number of pixels in each mask. None without `masks=True`.

        Example:
            >>> large = result[result.areas > 1000]
        """
        return None if self._grids is None else np.array([outlines.area(rle) for rle in self._rles], int)

    @property
    def rotated_boxes(self) -> np.ndarray | None:
        """`[N, 5]`: the smallest box around each outline, as `(x, y, width, height, angle)`. None without `masks=True`.

        `x` and `y` are its centre, and `width` its longer side. `angle` is in degrees clockwise on the screen, from the
        x axis to that side, from -90 up to 90.

        Example:
            >>> x, y, length, thickness, angle = result.rotated_boxes[0]
        """
        if self._grids is None:
            return None
        return np.array([outlines.rotated_box(outline) for outline in self._outlines], float).reshape(-1, 5)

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
        boxes, scores, class_ids, grids = self.detections.select(rows)
        tracks = None if self.tracks is None else self.tracks[rows]
        labels = self.labels[rows]
        return replace(
            self, boxes=boxes, scores=scores, labels=labels, class_ids=class_ids, tracks=tracks, _grids=grids
        )

    def to_dict(self, masks: MaskForm = "polygons") -> dict[str, Any]:
        """The result as plain values, ready for JSON.

        Args:
            masks: The form of its masks, if it has any: `"polygons"`, or `"rle"` for COCO's run lengths.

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
        if masks not in get_args(MaskForm):
            raise UserError(f"masks must be {' or '.join(map(repr, get_args(MaskForm)))}, not {masks!r}.")
        if self._grids is not None:
            detections = [each | self._shape(row, masks) for row, each in enumerate(detections)]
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

    def _shape(self, row: int, form: MaskForm) -> dict[str, Any]:
        rle = self._rles[row]
        return {
            "mask": {"size": list(rle["size"]), "counts": rle["counts"].decode()}
            if form == "rle"
            else {"polygons": [part.ravel().tolist() for part in self._polygons[row]]},
            "area": outlines.area(rle),
            "rotated_box": outlines.rotated_box(self._outlines[row])._asdict(),
        }

    def to_pandas(self) -> Any:
        """The result as a table. It needs `pandas`.

        Returns:
            A DataFrame with a row for each detection, and the columns `name`, `label`, `class_id`, `score`, `xmin`,
            `ymin`, `xmax` and `ymax`. A stream adds `frame`, `time`, `clock` and `track`, where it has them.
            Masks add `area`, and the rotated box as `rotated_x`, `rotated_y`, `rotated_width` and so on.

        Example:
            >>> table = pandas.concat(result.to_pandas() for result in predictor.stream("photos"))
        """
        columns = {"name": [self.name] * len(self), "label": list(self.labels), "class_id": self.class_ids}
        columns |= {"score": self.scores, **dict(zip(("xmin", "ymin", "xmax", "ymax"), self.boxes.T, strict=True))}
        more = {"frame": self.frame, "time": self.time, "clock": self.clock, "track": self.tracks}
        if (rotated := self.rotated_boxes) is not None:
            columns |= {"area": self.areas, **dict(zip(outlines.ROTATED_COLUMNS, rotated.T, strict=True))}
        return _library("pandas").DataFrame(columns | {key: value for key, value in more.items() if value is not None})

    def to_supervision(self) -> Any:
        """The result for supervision's annotators, zones and datasets. It needs `supervision`.

        Returns:
            A `supervision.Detections`, with the labels as its `class_name` and the tracks as its `tracker_id`.
            Masks are its `mask`, at full size, and the corners of the rotated boxes its `xyxyxyxy`.

        Example:
            >>> blurred = supervision.BlurAnnotator().annotate(image, result["person"].to_supervision())
        """
        supervision, data = _library("supervision"), {"class_name": np.array(self.labels, str)}
        if (rotated := self.rotated_boxes) is not None:
            data["xyxyxyxy"] = np.reshape([outlines.corners(outlines.RotatedBox(*box)) for box in rotated], (-1, 4, 2))
        return supervision.Detections(
            xyxy=self.boxes.copy(),
            mask=self[:].masks,
            confidence=self.scores.copy(),
            class_id=self.class_ids.astype(int),
            tracker_id=None if self.tracks is None else self.tracks.copy(),
            data=data,
        )

    def crops(self) -> list[Image.Image]:
        """Cut out each detection.

        Returns:
            A PIL image for each box, at full size, with every pixel that the box touches. With masks it is RGBA, and
            transparent around the object.

        Raises:
            UserError: The image's file, which is read again, has been changed or removed.

        Example:
            >>> for number, crop in enumerate(result["dog"].crops()):
            ...     crop.save(f"dog-{number}.jpg")
        """
        if not len(self):
            return []
        pixels = self._picture().pixels
        if self._grids is None:
            return [pixels.crop(window) for window in self._windows()]
        return [_cut_out(pixels, *each) for each in zip(self._polygons, self._windows(), strict=True)]

    def _windows(self) -> list[outlines.Window]:
        """The whole pixels that each box touches."""
        size = self.width, self.height
        starts = np.floor(self.boxes[:, :2]).clip(0, np.subtract(size, 1))
        ends = np.ceil(self.boxes[:, 2:]).clip(starts + 1, size)
        return [tuple(window) for window in np.hstack([starts, ends]).astype(int).tolist()]

    def blur(self) -> Image.Image:
        """Make the detected objects unrecognisable: within their outlines if it has masks, or else their boxes.

        Returns:
            A new PIL image: the upright image at full size.

        Raises:
            UserError: The image's file, which is read again, has been changed or removed.

        Example:
            >>> predictor("street.jpg", labels="person", masks=True).blur().save("public.jpg")
        """
        return blurring.blurred(self._picture().pixels, *self._to_hide())

    def _to_hide(self) -> list[Detections]:
        return [self.detections]

    def draw(self) -> Image.Image:
        """Draw the detections. A notebook shows this for a result that ends a cell.

        Returns:
            A new PIL image: the upright image at full size, with boxes, captions and any outlines.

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


def _cut_out(pixels: Image.Image, polygons: list[np.ndarray], window: outlines.Window) -> Image.Image:
    """What is transparent is black too, so that the background does not travel along unseen."""
    crop = pixels.crop(window)
    cut = Image.new("RGBA", crop.size)
    cut.paste(crop, mask=Image.fromarray(outlines.in_window(polygons, window)))
    return cut


def _library(name: str) -> ModuleType:
    if not importlib.util.find_spec(name):
        raise UserError(f"to_{name}() needs {name}. Run `pip install {name}`.")
    return importlib.import_module(name)
