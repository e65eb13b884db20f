"""One small set of labels, written in each format."""

import json
import random
from xml.sax.saxutils import escape

from PIL import Image

from tests.support.pictures import encode

WIDTH, HEIGHT = 200, 100
CLASSES = ["cat", "dog"]
LABELS = {
    "train/a": [("cat", 10, 20, 60, 80), ("dog", 100, 10, 180, 50)],
    "train/b": [("dog", 20, 30, 40, 90)],
    "val/c": [("cat", 0, 0, 200, 100)],
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def jpeg(seed, size=(WIDTH, HEIGHT)):
    cells = Image.frombytes("RGB", (6, 4), random.Random(seed).randbytes(72))
    return encode(cells.resize(size, Image.Resampling.BILINEAR), "JPEG")


def put_image(path, size=(WIDTH, HEIGHT)):
    """Its content follows from its name, so that no two are the same picture."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jpeg(path.stem, size))


def voc_xml(boxes, filename="x.jpg", size=(WIDTH, HEIGHT), extra=""):
    """Objects start at line 2, one on each line."""
    objects = "".join(
        f"\n<object><name>{escape(name)}</name>{extra}<bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, x0, y0, x1, y1 in boxes
    )
    head = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{head}{objects}\n</annotation>"


def parts(labels):
    return [(*name.split("/"), boxes) for name, boxes in labels.items()]


def voc_beside(root, labels=LABELS):
    for name, boxes in labels.items():
        put_image(root / f"{name}.jpg")
        put(root / f"{name}.xml", voc_xml(boxes))


def voc_standard(root, labels=LABELS, images="JPEGImages", annotations="Annotations"):
    for split, stem, boxes in parts(labels):
        put_image(root / images / f"{stem}.jpg")
        put(root / annotations / f"{stem}.xml", voc_xml(boxes, f"{stem}.jpg"))
        put(root / f"ImageSets/Main/{split}.txt", "\n".join(s for own, s, _ in parts(labels) if own == split))


def coco(root, labels=LABELS, file="annotations/instances_{}2017.json", folder="{}2017", ids=(3, 90)):
    for split in ("train", "val"):
        content = {"images": [], "annotations": [], "categories": []}
        content["categories"] = [{"id": id_, "name": name} for id_, name in zip(ids, CLASSES, strict=True)]
        for number, (_, stem, boxes) in enumerate(part for part in parts(labels) if part[0] == split):
            put_image(root / folder.format(split) / f"{stem}.jpg")
            content["images"].append({"id": number, "file_name": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT})
            content["annotations"] += [
                {"image_id": number, "category_id": ids[CLASSES.index(name)], "bbox": [x0, y0, x1 - x0, y1 - y0]}
                for name, x0, y0, x1, y1 in boxes
            ]
        put(root / file.format(split), json.dumps(content, indent=1))


def yolo(root, labels=LABELS, layout="{split}/{kind}", names="names: [cat, dog]", polygons=False):
    for split, stem, boxes in parts(labels):
        put_image(root / layout.format(split=split, kind="images") / f"{stem}.jpg")
        rows = []
        for name, *box in boxes:
            x0, y0, x1, y1 = (value / side for value, side in zip(box, (WIDTH, HEIGHT) * 2, strict=True))
            values = (x0, y0, x1, y0, x0, y1) if polygons else ((x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0)
            rows.append(" ".join([str(CLASSES.index(name)), *(f"{value:.6f}" for value in values)]))
        put(root / layout.format(split=split, kind="labels") / f"{stem}.txt", "\n".join(rows) + "\n")
    paths = "".join(f"{split}: ../{layout.format(split=split, kind='images')}\n" for split in ("train", "val"))
    put(*((root / "data.yaml", paths + names) if names else (root / "classes.txt", "cat\ndog\n")))


def table(root, labels=LABELS, columns="filename,width,height,class,xmin,ymin,xmax,ymax"):
    for split in ("train", "val"):
        rows = [columns]
        for _, stem, boxes in (part for part in parts(labels) if part[0] == split):
            put_image(root / split / f"{stem}.jpg")
            for name, *box in boxes:
                cells = {"filename": f"{stem}.jpg", "width": WIDTH, "height": HEIGHT, "class": name}
                cells |= dict(zip(("xmin", "ymin", "xmax", "ymax"), map(float, box), strict=True))
                rows.append(",".join(str(cells[column]) for column in columns.split(",")))
        put(root / f"{split}_labels.csv", "\n".join(rows) + "\n")


def labels_of(dataset):
    """In the form of LABELS."""
    return {
        f"{split}/{sample.name.rpartition('/')[2].rpartition('.')[0]}": [
            (dataset.classes[index], *(round(value, 1) for value in box))
            for index, box in zip(sample.classes, sample.boxes.tolist(), strict=True)
        ]
        for split, samples in dataset.splits.items()
        for sample in samples
    }


def problems_of(dataset):
    return [(problem.kind, problem.file, problem.line) for problem in dataset.problems if problem.kind != "rare-class"]
