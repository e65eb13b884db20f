"""Labels in the form of `datasets.LABELS`, as each tool lays them out. A layout's name starts with its format."""

import json
import struct
from functools import partial

import google_crc32c

from tests.support import datasets
from tests.support.datasets import CLASSES, HEIGHT, LABELS, WIDTH, jpeg, parts, put, put_image
from training.datasets.syntax.tfrecords import Example


def _shares(box):
    return [value / side for value, side in zip(box, (WIDTH, HEIGHT) * 2, strict=True)]


def _sized(x0, y0, x1, y1):
    return [x0, y0, x1 - x0, y1 - y0]


def _splits(root, labels):
    """Puts the images, and yields each split with its (stem, boxes)."""
    for split in ("train", "val"):
        members = [(stem, boxes) for own, stem, boxes in parts(labels) if own == split]
        for stem, _ in members:
            put_image(root / split / f"{stem}.jpg")
        yield split, members


def rows(root, labels=LABELS, *, header, row):
    for split, members in _splits(root, labels):
        lines = [row(stem, name, box) for stem, boxes in members for name, *box in boxes]
        put(root / f"{split}.csv", "\n".join([header, *lines]).lstrip() + "\n")


def _cells(*values):
    return ",".join(map(str, values))


def open_images(root, labels=LABELS):
    def row(stem, name, box):
        x0, y0, x1, y1 = _shares(box)
        return _cells(stem, "xclick", f"/m/0{CLASSES.index(name)}", 1, x0, x1, y0, y1, 0)

    rows(root, labels, header="ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf", row=row)
    put(root / "class-descriptions-boxable.csv", "/m/00,cat\n/m/01,dog\n")


def kitti(root, labels=LABELS):
    for split, stem, boxes in parts(labels):
        put_image(root / split / f"image_2/{stem}.jpg")
        lines = [
            f"{name} 0.00 0 -1.2 {' '.join(map(str, box))} 1.1 0.9 1.3 2.4 1.5 14.6 -1.05\n" for name, *box in boxes
        ]
        put(root / split / f"label_2/{stem}.txt", "".join(lines))
        put(root / split / f"calib/{stem}.txt", "P0: 7.2e+02 0 6.0e+02 0 0 7.2e+02 1.7e+02 0 0 0 1 0\n")


def labelme(root, labels=LABELS):
    for name, boxes in labels.items():
        put_image(root / f"{name}.jpg")
        shapes = [
            {"label": n, "points": [[x1, y0], [x0, y1]], "shape_type": "rectangle"} for n, x0, y0, x1, y1 in boxes
        ]
        content = {"shapes": shapes, "imagePath": f"..\\{name}.jpg", "imageWidth": WIDTH, "imageHeight": HEIGHT}
        put(root / f"{name}.json", json.dumps(content, indent=1))


def createml(root, labels=LABELS):
    def annotation(name, x0, y0, x1, y1):
        centre = {"x": (x0 + x1) / 2, "y": (y0 + y1) / 2}
        return {"label": name, "coordinates": centre | {"width": x1 - x0, "height": y1 - y0}}

    for split, members in _splits(root, labels):
        content = [
            {"image": f"{stem}.jpg", "annotations": [annotation(*box) for box in boxes]} for stem, boxes in members
        ]
        put(root / split / "_annotations.createml.json", json.dumps(content, indent=1))


def region(value):
    return {"original_width": WIDTH, "original_height": HEIGHT, "value": value}


def label_studio(root, labels=LABELS, short=False):
    def task(stem, boxes):
        values = [
            dict(zip(("x", "y", "width", "height"), (100 * v for v in _sized(*_shares(box))), strict=True))
            | {"rectanglelabels": [name]}
            for name, *box in boxes
        ]
        data = {"image": f"/data/upload/1/0a1b2c3d-{stem}.jpg"}
        if short:
            return data | {"label": [{"original_width": WIDTH, "original_height": HEIGHT} | v for v in values]}
        return {"data": data, "annotations": [{"result": [region(value) for value in values]}]}

    for split, members in _splits(root, labels):
        put(root / f"{split}.json", json.dumps([task(*member) for member in members], indent=1))


def cvat(root, labels=LABELS):
    lines = ["<annotations>", "<version>1.1</version>"]
    for split, stem, boxes in parts(labels):
        put_image(root / f"images/{split.title()}/{stem}.jpg")
        lines.append(f'<image name="{stem}.jpg" subset="{split.title()}" width="{WIDTH}" height="{HEIGHT}">')
        lines += [f'<box label="{n}" xtl="{x0}" ytl="{y0}" xbr="{x1}" ybr="{y1}"></box>' for n, x0, y0, x1, y1 in boxes]
        lines.append("</image>")
    put(root / "annotations.xml", "\n".join([*lines, "</annotations>"]))


def huggingface(root, labels=LABELS):
    def line(stem, boxes):
        found = {"bbox": [_sized(*box) for _, *box in boxes], "category": [CLASSES.index(box[0]) for box in boxes]}
        return json.dumps({"file_name": f"{stem}.jpg", "objects": found}) + "\n"

    for split, members in _splits(root, labels):
        put(root / split / "metadata.jsonl", "".join(line(*member) for member in members))
    feature = "{name: objects, sequence: [{name: category, dtype: {class_label: {names: {'0': cat, '1': dog}}}}]}"
    put(root / "README.md", f"---\ndataset_info:\n  features: [{feature}]\n---\n# Pets\n")


def record(features):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)

    example = Example()
    for key, values in features.items():
        feature = example.features.named.add(key=f"image/{key}").feature
        kind = {bytes: feature.bytes, float: feature.floats, int: feature.integers}[type(values[0]) if values else int]
        kind.value.extend(values)
    data = example.SerializeToString()
    return checked(struct.pack("<Q", len(data))) + checked(data)


def tfrecord(root, labels=LABELS):
    def one(stem, boxes):
        sides = enumerate(("xmin", "ymin", "xmax", "ymax"))
        return record(
            {"encoded": [jpeg(stem)], "filename": [f"{stem}.jpg".encode()]}
            | {f"object/bbox/{side}": [_shares(box)[index] for _, *box in boxes] for index, side in sides}
            | {"object/class/label": [CLASSES.index(box[0]) + 1 for box in boxes]}
        )

    for split in ("train", "val"):
        put(root / f"{split}.record", b"".join(one(stem, boxes) for own, stem, boxes in parts(labels) if own == split))
    put(root / "label_map.pbtxt", 'item {\n id: 1\n name: \'cat\'\n}\nitem { name: "/m/1" id: 2 display_name: "dog" }')


LAYOUTS = {
    "voc": datasets.voc_standard,
    "voc beside": datasets.voc_beside,
    "voc siblings": partial(datasets.voc_standard, images="IMAGES", annotations="annotations"),
    "coco": datasets.coco,
    "coco roboflow": partial(datasets.coco, file="{}/_annotations.coco.json", folder="{}", ids=(0, 1)),
    "yolo": datasets.yolo,
    "yolo mapping": partial(datasets.yolo, layout="{kind}/{split}", names="names:\n  1: dog\n  0: cat"),
    "yolo polygons": partial(datasets.yolo, names=None, polygons=True),
    "csv": datasets.table,
    "csv reordered": partial(datasets.table, columns="class,xmax,xmin,ymax,ymin,filename"),
    "csv without a header": partial(rows, header="", row=lambda stem, name, box: _cells(f"{stem}.jpg", *box, name)),
    "csv with sizes": partial(
        rows, header="image_id,label,x,y,width,height", row=lambda stem, name, box: _cells(stem, name, *_sized(*box))
    ),
    "csv with a bbox": partial(
        rows, header="image_id,bbox,label", row=lambda stem, name, box: _cells(stem, f'"{_sized(*box)}"', name)
    ),
    "createml": createml,
    "cvat": cvat,
    "huggingface": huggingface,
    "kitti": kitti,
    "label-studio": label_studio,
    "label-studio short": partial(label_studio, short=True),
    "labelme": labelme,
    "open-images": open_images,
    "tfrecord": tfrecord,
}
