"""A dataset as it was read, in one COCO file."""

import json
from pathlib import Path

from model.files import write_atomically
from training.datasets.records import Dataset, DatasetError, Kind

MARK = "rcnn_serve_format"  # in `info`, with the format number


def export(dataset: Dataset, path: Path) -> None:
    if path.is_file() and path.resolve().is_relative_to(dataset.root.resolve()):
        with path.open("rb") as file:
            if MARK.encode() not in file.read(100):
                raise DatasetError(f"{path} is one of the dataset's own files. Export to another name.")
    images: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for split, samples in dataset.splits.items():
        for sample in samples:
            own_split = "train" if dataset.carved and split == "val" else split
            id_, size = len(images) + 1, {"width": sample.width, "height": sample.height}
            images.append({"id": id_, "file_name": sample.name, **size, "split": own_split})
            rows = zip(sample.boxes.tolist(), sample.classes.tolist(), sample.kinds.tolist(), strict=True)
            for (xmin, ymin, xmax, ymax), index, kind in rows:
                box = [round(value, 3) for value in (xmin, ymin, xmax - xmin, ymax - ymin)]
                annotations.append(
                    {"id": len(annotations) + 1, "image_id": id_, "category_id": index + 1, "bbox": box}
                    | {"area": round(box[2] * box[3], 3), "segmentation": [], "iscrowd": int(kind != Kind.OBJECT)}
                    | ({"difficult": 1} if kind == Kind.DIFFICULT else {})
                )
    categories = [{"id": id_, "name": name, "supercategory": ""} for id_, name in enumerate(dataset.classes, 1)]
    content = {
        "info": {MARK: 1},
        "licenses": [],
        "categories": categories,
        "images": images,
        "annotations": annotations,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(content).encode())
