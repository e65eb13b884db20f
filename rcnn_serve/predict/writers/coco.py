"""COCO, laid out as CVAT imports it."""

import json

from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.growing_file import TwoListFile
from rcnn_serve.predict.writers.base import Job
from rcnn_serve.predict.writers.dataset import DatasetWriter, SavedImage, json_items


class CocoWriter(DatasetWriter):
    entries = ("images", "annotations")

    def __init__(self, out: Destination | None, job: Job) -> None:
        super().__init__(out, job)
        categories = [{"id": self.class_ids[name] + 1, "name": name, "supercategory": ""} for name in self.wanted]
        head = f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)},\n"images": ['.encode()
        self._file = self.out.keep_open(
            "annotations/instances_default.json",
            lambda path: TwoListFile(path, head, b'],\n"annotations": [', b"]}\n"),
            labels=True,
        )
        self._boxes = 0

    def write_labels(self, image: SavedImage) -> None:
        entry = {"id": self.count + 1, "file_name": image.file.name, "width": image.width, "height": image.height}
        annotations = []
        for number, (box, mask) in enumerate(zip(image.boxes, image.masks, strict=True), self._boxes + 1):
            width, height = round(box.xmax - box.xmin, 2), round(box.ymax - box.ymin, 2)
            annotations.append(
                {
                    "id": number,
                    "image_id": entry["id"],
                    "category_id": self.class_ids[box.label] + 1,
                    "bbox": [box.xmin, box.ymin, width, height],
                    "area": mask.area if mask else round(width * height, 2),
                    "segmentation": [part.ravel().tolist() for part in mask.polygons] if mask else [],
                    "iscrowd": 0,
                    "score": box.score,
                }
            )
        self._file.append_to_both(json_items([entry], self.count), json_items(annotations, self._boxes))
        self._boxes += len(annotations)
