"""Label Studio: tasks with pre-annotations, and the labelling interface that they fit."""

import statistics
from collections.abc import Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from model.imaging.drawing import class_colour
from model.predict.destination import Destination
from model.predict.writers.dataset import DatasetWriter, JsonItems, Labelled


class LabelStudioWriter(DatasetWriter):
    entries = ("images", "tasks.json", "labeling-config.xml")

    def __init__(self, out: Destination | None, classes: Sequence[str]) -> None:
        super().__init__(out, classes)
        view = Element("View")
        SubElement(view, "Image", name="image", value="$image")
        labels = SubElement(view, "RectangleLabels", name="label", toName="image")
        for index, name in enumerate(classes):
            SubElement(labels, "Label", value=name, background=class_colour(index))
        indent(view)
        ElementTree(view).write(self.folder / "labeling-config.xml", "utf-8")
        self._tasks = JsonItems((self.folder / "tasks.json").open("x"))
        self._tasks.file.write("[")

    def write_labels(self, image: Labelled) -> None:
        regions = [
            {
                "id": f"box{number}",
                "type": "rectanglelabels",
                "from_name": "label",
                "to_name": "image",
                "original_width": image.width,
                "original_height": image.height,
                "image_rotation": 0,
                "score": box.score,
                "value": {  # in percent of the image's sides
                    "x": 100 * box.xmin / image.width,
                    "y": 100 * box.ymin / image.height,
                    "width": 100 * (box.xmax - box.xmin) / image.width,
                    "height": 100 * (box.ymax - box.ymin) / image.height,
                    "rotation": 0,
                    "rectanglelabels": [box.label],
                },
            }
            for number, box in enumerate(image.boxes, 1)
        ]
        score = round(statistics.fmean([box.score for box in image.boxes] or [0]), 5)
        self._tasks.append(
            {
                "data": {"image": f"/data/local-files/?d=images/{quote(image.file.name)}"},
                "predictions": [{"model_version": "rcnn-serve", "score": score, "result": regions}],
            }
        )

    def close(self) -> None:
        with self._tasks.file as file:
            file.write("]\n")
