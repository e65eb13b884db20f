"""COCO, laid out as CVAT imports it."""

import json
import shutil
import tempfile
from collections.abc import Sequence

from model.predict.destination import Destination
from model.predict.writers.dataset import DatasetWriter, JsonItems, Labelled


class CocoWriter(DatasetWriter):
    entries = ("images", "annotations")

    def __init__(self, out: Destination | None, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        self._file = (self.made("annotations") / "instances_default.json").open("x")
        categories = [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(classes, 1)]
        self._file.write(f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)},\n"images": [')
        self._images = JsonItems(self._file)
        # They follow all the images in the file, so they wait on disk.
        self._annotations = JsonItems(tempfile.TemporaryFile("w+", dir=self.folder))  # noqa: SIM115

    def write_labels(self, image: Labelled) -> None:
        number = self._images.count + 1
        self._images.append({"id": number, "file_name": image.file.name, "width": image.width, "height": image.height})
        for box in image.boxes:
            width, height = round(box.xmax - box.xmin, 2), round(box.ymax - box.ymin, 2)
            self._annotations.append(
                {
                    "id": self._annotations.count + 1,
                    "image_id": number,
                    "category_id": self.classes.index(box.label) + 1,
                    "bbox": [box.xmin, box.ymin, width, height],
                    "area": round(width * height, 2),
                    "segmentation": [],
                    "iscrowd": 0,
                    "score": box.score,
                }
            )

    def close(self) -> None:
        with self._file, self._annotations.file as waiting:
            self._file.write('],\n"annotations": [')
            waiting.seek(0)
            shutil.copyfileobj(waiting, self._file)
            self._file.write("]}\n")
