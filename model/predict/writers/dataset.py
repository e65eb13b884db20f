"""What the writers of whole datasets share: each image is saved beside its labels."""

import json
import shutil
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from PIL import ExifTags, Image

from model.imaging.detections import LabelledBox
from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from model.predict.destination import Destination
from model.predict.frame import Frame
from model.predict.writers.base import Writer

_LOSSLESS = (".png", ".apng", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm")
JPEG_SIDE = 65_500  # the longest that the format allows


class Labelled(NamedTuple):
    file: Path  # the saved image
    width: int
    height: int
    boxes: list[LabelledBox]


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
        boxes = [LabelledBox(d["label"], d["score"], **d["box"]) for d in prediction.to_dict()["detections"]]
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
    suffix = source.content.suffix.lower() if isinstance(source.content, Path) else ""
    if isinstance(source.content, Path) and (suffixes := _suffixes_of_a_copy(source.content)):
        return Path(shutil.copyfile(source.content, folder / f"{stem}{suffix if suffix in suffixes else suffixes[0]}"))
    pixels = source.open().pixels
    file = folder / f"{stem}{'.png' if suffix in _LOSSLESS or max(pixels.size) > JPEG_SIDE else '.jpg'}"
    pixels.save(file, quality=95, exif=b"", icc_profile=None)
    return file


def _suffixes_of_a_copy(path: Path) -> tuple[str, ...]:
    """Those that suit the file's content, or none if other tools might not show it as we do."""
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                return ()
            return (".png",) if image.format == "PNG" else (".jpg", ".jpeg")
    except Exception:  # another format, or damage outside the pixels
        return ()
