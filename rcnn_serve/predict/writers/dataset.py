"""What the writers of whole datasets share: each image is saved beside its labels."""

import io
import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from model.imaging.detections import LabelledBox
from model.imaging.inputs import Input
from model.imaging.saving import encoded
from model.inference.prediction import Prediction, naming
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job, Writer

# XML and YAML cannot hold most of these, and the rest would end a line.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


class SavedMask(NamedTuple):
    polygons: list[np.ndarray]
    area: int


class SavedImage(NamedTuple):
    file: Path  # the saved image
    width: int
    height: int
    boxes: list[LabelledBox]
    masks: Sequence[SavedMask | None]  # for each box


class DatasetWriter(Writer):
    def __init__(self, out: Destination | None, job: Job) -> None:
        assert out
        self.out = out
        self.class_ids = {name: index for index, name in enumerate(job.classes)}
        # What a labelling tool is to offer.
        self.wanted = [name for index, name in enumerate(job.classes) if job.wanted is None or index in job.wanted]
        self.count = 0  # of the images written

    def image_folder(self) -> str:
        """Where the next image goes."""
        return "images"

    @abstractmethod
    def write_labels(self, image: SavedImage) -> None: ...

    def write(self, source: Input, prediction: Prediction) -> None:
        boxes, masks = [], []
        for found in prediction.to_dict()["detections"]:
            box = LabelledBox(found["label"], found["score"], **found["box"])
            if box.xmax > box.xmin and box.ymax > box.ymin:
                polygons = [np.reshape(part, (-1, 2)) for part in found.get("mask", {}).get("polygons", ())]
                boxes.append(box)
                masks.append(SavedMask(polygons, found["area"]) if polygons else None)
        with naming(source):
            suffix, content = _as_file(source)
        file = self.out.save(f"{self.image_folder()}/{self.out.image_stem(source)}{suffix}", content)
        self.write_labels(SavedImage(file, prediction.width, prediction.height, boxes, masks))
        self.count += 1


def without_controls(text: str) -> str:
    """Each control character is spelled as its code, such as `\\x07`."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def json_items(items: Sequence[object], before: int) -> bytes:
    """One to a line, to follow `before` others in a JSON list."""
    return "".join(f"{',' if n else ''}\n{json.dumps(item)}" for n, item in enumerate(items, before)).encode()


def _as_file(source: Input) -> tuple[str, bytes]:
    """An upright JPEG or PNG is copied. The rest become one: tools differ on EXIF rotation, and browsers lack HEIC."""
    suffix = Path(source.name).suffix.lower()
    if isinstance(source.content, Path) and (suffixes := _suffixes_of_a_copy(content := source.read())):
        return suffix if suffix in suffixes else suffixes[0], content
    picture = source.open()
    return encoded(picture.pixels, 95, picture.is_lossless)


def _suffixes_of_a_copy(content: bytes) -> tuple[str, ...]:
    """Those that suit the file's content, or none if other tools might not show it as we do."""
    try:
        with Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as image:
            if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
                return ()
            return (".png",) if image.format == "PNG" else (".jpg", ".jpeg")
    except Exception:  # another format, or damage outside the pixels
        return ()
