"""YOLO, laid out as Ultralytics and CVAT read it."""

import json

from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Run
from rcnn_serve.predict.writers.dataset import DatasetWriter, SavedImage, without_controls

_VALIDATION_EVERY = 7  # Ultralytics refuses a dataset without `val`


class YoloWriter(DatasetWriter):
    entries = ("images", "labels", "data.yaml")

    def __init__(self, out: Destination | None, run: Run) -> None:
        super().__init__(out, run)
        # A JSON string is a quoted YAML string, so that a class named "no" or "010" stays text.
        quoted = (without_controls(json.dumps(name, ensure_ascii=False)) for name in run.classes)
        # Every class, wanted or not: YOLO's numbers may have no gaps, and are the model's.
        names = [f"  {number}: {name}\n" for number, name in enumerate(quoted)]
        self._description = self.out.grow("data.yaml", tail="".join(["names:\n", *names]).encode())

    def image_folder(self) -> str:
        return "images/val" if self.count % _VALIDATION_EVERY == 1 else "images/train"

    def write_labels(self, image: SavedImage) -> None:
        lines = []
        for label, _, xmin, ymin, xmax, ymax in image.boxes:  # no score: both tools take exactly five values
            x, y = (xmin + xmax) / 2 / image.width, (ymin + ymax) / 2 / image.height
            width, height = (xmax - xmin) / image.width, (ymax - ymin) / image.height
            lines.append(f"{self.class_ids[label]} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n")
        split = image.file.parent.name
        self.out.save(f"labels/{split}/{image.file.stem}.txt", "".join(lines).encode(), labels=True)
        if self.count < 2:  # the first image of its split
            self._description.append(f"{split}: images/{split}\n".encode())
