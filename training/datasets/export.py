"""A dataset as it was read, in one COCO file."""

import json
from pathlib import Path

from model.imaging import outlines
from model.outputs import guard
from model.outputs.unreviewed import UNREVIEWED
from training.datasets.records import Dataset, Kind

MARK = "rcnn_serve_format"  # in `info`, with the format number


def export(dataset: Dataset, path: Path) -> None:
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for split, samples in dataset.splits.items():
        for sample in samples:
            id_, size = len(images) + 1, {"width": sample.width, "height": sample.height}
            images.append({"id": id_, "file_name": sample.name, **size, "split": split})
            rows = zip(
                sample.boxes.tolist(), sample.classes.tolist(), sample.kinds.tolist(), sample.every_outline, strict=True
            )
            for (xmin, ymin, xmax, ymax), index, kind, outline in rows:
                parts = [part.round(3).ravel().tolist() for part in outlines.polygons(outline)] if outline else []
                box = [round(value, 3) for value in (xmin, ymin, xmax - xmin, ymax - ymin)]
                annotations.append(
                    {"id": len(annotations) + 1, "image_id": id_, "category_id": index + 1, "bbox": box}
                    | {"area": round(outline.area if outline else box[2] * box[3], 3), "segmentation": parts}
                    | {"iscrowd": int(kind != Kind.OBJECT)}
                    | ({"difficult": 1} if kind == Kind.DIFFICULT else {})
                )
    categories = [{"id": id_, "name": name, "supercategory": ""} for id_, name in enumerate(dataset.classes, 1)]
    content = {
        "info": {MARK: 1} | ({UNREVIEWED: "some of these boxes are model-labelled"} if dataset.unreviewed else {}),
        "licenses": [],
        "categories": categories,
        "images": images,
        "annotations": annotations,
    }
    guard.write(path, json.dumps(content).encode())
