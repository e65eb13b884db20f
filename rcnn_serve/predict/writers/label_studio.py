"""Label Studio: tasks with pre-annotations, and the labelling interface that they fit."""

from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from app.api.label_studio_regions import as_prediction
from model.imaging.drawing import class_colour
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job
from rcnn_serve.predict.writers.dataset import DatasetWriter, SavedImage, json_items, without_controls


class LabelStudioWriter(DatasetWriter):
    entries = ("images", "tasks.json", "labeling-config.xml")
    writes_masks = False

    def __init__(self, out: Destination | None, job: Job) -> None:
        super().__init__(out, job)
        view = Element("View")
        SubElement(view, "Image", name="image", value="$image")
        labels = SubElement(view, "RectangleLabels", name="label", toName="image")
        for name in self.wanted:
            SubElement(labels, "Label", value=without_controls(name), background=class_colour(self.class_ids[name]))
        indent(view)
        self.out.save("labeling-config.xml", tostring(view, "utf-8"))
        self._tasks = self.out.grow("tasks.json", b"[", b"]\n", labels=True)

    def write_labels(self, image: SavedImage) -> None:
        boxes = [box._replace(label=without_controls(box.label)) for box in image.boxes]
        task = {
            "data": {"image": f"/data/local-files/?d=images/{quote(image.file.name)}"},
            "predictions": [as_prediction(boxes, image.width, image.height, "rcnn-serve")],
        }
        self._tasks.append(json_items([task], self.count))
