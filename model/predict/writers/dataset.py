"""What the writers of whole datasets share: each image is saved beside its labels."""

import json
import shutil
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from PIL import ExifTags, Image

from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from model.predict.destination import Destination
from model.predict.frame import Frame
from model.predict.writers.base import Writer

_PORTABLE = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png"}
_LOSSLESS = ("PNG", "TIFF", "BMP", "GIF", "PPM")
JPEG_SIDE = 65_500  # the longest that the format allows


class Box(NamedTuple):
    label: str
    score: float
    xmin: float
    ymin: float
    xmax: float
    ymax: float


class Labelled(NamedTuple):
    file: Path  # the saved image
    width: int
    height: int
    boxes: list[Box]


class DatasetWriter(Writer):
    def __init__(self, out: Destination | None, classes: Sequence[str]) -> None:
        assert out
        self._out, self.folder, self.classes = out, out.folder, list(classes)
        self.count = 0  # of the images written

    def image_folder(self) -> str:
        """Where the next image goes."""
        return "images"

    @abstractmethod
    def write_labels(self, image: Labelled) -> None: ...

    def write(self, source: Input, prediction: Prediction) -> None:
        stem = self._out.stem(source.name)
        if isinstance(source, Frame):
            stem = self._out.unique(f"{stem}_{source.number:06d}")
        boxes = [Box(d["label"], d["score"], **d["box"]) for d in prediction.to_dict()["detections"]]
        boxes = [box for box in boxes if box.xmax > box.xmin and box.ymax > box.ymin]
        file = _save(source, self.made(self.image_folder()), stem)
        self.write_labels(Labelled(file, prediction.width, prediction.height, boxes))
        self.count += 1

    def made(self, subfolder: str) -> Path:
        (self.folder / subfolder).mkdir(parents=True, exist_ok=True)
        return self.folder / subfolder


class JsonItems:
    """The items of a JSON list, written one to a line as they come."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.count = file, 0

    def append(self, item: object) -> None:
        self.file.write(f"{',' if self.count else ''}\n{json.dumps(item)}")
        self.count += 1


def _save(source: Input, folder: Path, stem: str) -> Path:
    """An upright JPEG or PNG is copied. The rest become one: tools differ on EXIF rotation, and browsers lack HEIC."""
    kind = None
    if isinstance(source.content, Path):
        with Image.open(source.content) as header:
            kind = header.format
            if kind in _PORTABLE and not _is_turned(header):
                suffix = source.content.suffix.lower()
                suffix = suffix if (suffix, _PORTABLE[kind]) == (".jpeg", ".jpg") else _PORTABLE[kind]
                return Path(shutil.copyfile(source.content, folder / f"{stem}{suffix}"))
    pixels = source.open().pixels
    file = folder / f"{stem}{'.png' if kind in _LOSSLESS or max(pixels.size) > JPEG_SIDE else '.jpg'}"
    pixels.save(file, quality=95, exif=b"")
    return file


def _is_turned(image: Image.Image) -> bool:
    try:
        return bool(image.getexif().get(ExifTags.Base.Orientation, 1) != 1)
    except Exception:  # a copy without the damaged metadata is the safer one
        return True
