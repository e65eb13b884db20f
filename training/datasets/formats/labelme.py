"""LabelMe: one JSON file for each image, which it may also embed."""

import base64
import math
import posixpath
from collections.abc import Iterator

from model.imaging import outlines
from model.imaging.outlines import Outline
from training.datasets import shapes
from training.datasets.folder import Folder, key, stem
from training.datasets.matching import locate, namesakes, on_image
from training.datasets.records import Entry, Findings, Label, NoObjectError
from training.datasets.shapes import Drawn
from training.datasets.syntax import json_files, painted
from training.datasets.syntax.json_files import Object
from training.datasets.unpacking import Extracted
from training.datasets.values import kind_of, points, stated_size

TITLE = "LabelMe"
SUFFIXES = (".json",)

_OUTLINES = ("polygon", "mask")
_NO_AREA = ("point", "points", "line", "linestrip")


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    named = namesakes(folder, folder.label_files(*SUFFIXES))
    taken = {image for images in named.values() for image in images}
    findings.mentioned |= taken  # a damaged file's image is not background
    entries: list[Entry] = []
    extracted = Extracted(folder, list(named))
    for file, content, _ in json_files.documents(folder, list(named), "shapes|imagepath", findings):
        if not isinstance(content, dict) or "shapes" not in content:
            continue
        written, candidates = str(content.get("imagepath") or ""), named[file]
        if written and (len(candidates) > 1 or (not candidates and key(stem(key(written))) != key(stem(file)))):
            candidates = [c for c in locate(folder, file, [written])[written] if c in candidates or c not in taken]
        with findings.file(file):
            if not candidates and content.get("imagedata"):
                name = posixpath.splitext(file)[0] + (posixpath.splitext(written)[1] or ".png")
                candidates = [extracted.add(name, base64.b64decode(str(content["imagedata"])))]
                findings.root = extracted.root
            size = stated_size(content.get("imagewidth"), content.get("imageheight"))
            entry = Entry(written or stem(file), file, size=size)
            for shape in json_files.objects(content["shapes"], "shapes"):
                if shape.get("label") != "_background_":
                    entry.add(None, label_of, shape)
            entries += on_image(folder, entry, candidates, findings)
    if findings.root:
        extracted.link_to(folder.images)
    yield from entries


def label_of(shape: Object) -> Label:
    kind = str(shape.get("shape_type") or "polygon").lower()
    drawn, group = _drawn(kind, points(shape.get("points")), shape.get("mask")), shape.get("group_id")
    flags = kind_of(json_files.member(shape, "flags") | shape)  # X-AnyLabeling has `difficult` beside the flags
    is_part = kind in _OUTLINES and group is not None
    return drawn.label(json_files.name(shape.get("label")), flags, str(group) if is_part else None)


def _drawn(kind: str, values: list[float], mask: object) -> Drawn:
    """A rectangle is two opposite corners in the order of the drag, or all four. A mask is the corners around it."""
    if kind in _NO_AREA:
        raise NoObjectError(f"a {kind} encloses no object")
    if kind == "mask" and mask:
        return Drawn(box := shapes.around(values), shapes.traced(_painted, str(mask), box[0], box[1]))
    if kind in ("rectangle", "mask"):
        return Drawn(shapes.around(values))
    if kind != "circle":
        return shapes.polygon(values)
    if len(values) != 4:
        raise ValueError("a circle is its centre and one point on it")
    radius = math.dist(values[:2], values[2:])
    return shapes.ellipse(values[0], values[1], radius, radius)


def _painted(png: str, left: float, top: float) -> Outline:
    return outlines.from_mask(painted.of_png(png), int(left), int(top))
