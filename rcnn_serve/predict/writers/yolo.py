"""YOLO, laid out as Ultralytics and CVAT read it."""

import json

import numpy as np

from model.imaging import outlines
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job
from rcnn_serve.predict.writers.dataset import DatasetWriter, SavedImage, without_controls

_VALIDATION_EVERY = 7  # Ultralytics refuses a dataset without `val`


class YoloWriter(DatasetWriter):
    entries = ("images", "labels", "data.yaml")

    def __init__(self, out: Destination | None, job: Job) -> None:
        super().__init__(out, job)
        # A JSON string is a quoted YAML string, so that a class named "no" or "010" stays text.
        quoted = (without_controls(json.dumps(name, ensure_ascii=False)) for name in job.classes)
        # Every class, wanted or not: YOLO's numbers may have no gaps, and are the model's.
        names = [f"  {number}: {name}\n" for number, name in enumerate(quoted)]
        self._has_masks = job.has_masks
        head = b"task: segment\n" if job.has_masks else b""
        self._description = self.out.grow("data.yaml", head, tail="".join(["names:\n", *names]).encode())

    def image_folder(self) -> str:
        return "images/val" if self.count % _VALIDATION_EVERY == 1 else "images/train"

    def write_labels(self, image: SavedImage) -> None:
        lines = []
        for (label, _, xmin, ymin, xmax, ymax), mask in zip(image.boxes, image.masks, strict=True):
            if mask:
                pairs = outlines.joined(mask.polygons)
            elif self._has_masks:  # Ultralytics drops all the outlines of a dataset that also has boxes
                pairs = np.array([[xmin, ymin], [xmax, ymin], [xmax, ymax], [xmin, ymax]])
            else:
                pairs = np.array([[(xmin + xmax) / 2, (ymin + ymax) / 2], [xmax - xmin, ymax - ymin]])
            shares = " ".join(f"{value:.6f}" for value in (pairs / (image.width, image.height)).ravel())
            lines.append(f"{self.class_ids[label]} {shares}\n")  # no score: neither tool takes one
        split = image.file.parent.name
        self.out.save(f"labels/{split}/{image.file.stem}.txt", "".join(lines).encode(), labels=True)
        if self.count < 2:  # the first image of its split
            self._description.append(f"{split}: images/{split}\n".encode())
