"""COCO JSON: one file for each split."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from training.datasets.folder import Folder, only_image, split_of, stem
from training.datasets.records import Entry, Findings, Kind, Label
from training.datasets.text import is_true, number, read_text, split_named_in, stated_size, tidy

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_")
_PARTS = ("images", "annotations", "categories")


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    for file in folder.files(".json"):
        if posixpath.basename(file).startswith(_OTHER_TASKS):
            continue
        text = read_text(folder.root / file)
        if not text.strip():
            findings.add("bad-label-file", file, None, "is empty. Export it again.")
        if not re.search(r'"(images|annotations)"', text):
            continue
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            message = f"is not valid JSON ({getattr(error, 'msg', error)}). Its labels are skipped."
            findings.add("bad-label-file", file, getattr(error, "lineno", None), message)
            continue
        if not isinstance(content, dict) or "images" not in content:
            continue
        parts = [content.get(part) or [] for part in _PARTS]
        if not all(isinstance(part, list) and all(isinstance(item, dict) for item in part) for part in parts):
            findings.add("bad-label-file", file, None, f"{', '.join(_PARTS)} must be lists of objects. Skipped.")
        elif "annotations" not in content:
            findings.add("bad-label-file", file, None, 'lists images, but has no "annotations". Skipped.')
        else:
            yield from _entries(folder, file, parts, _box_lines(text), findings)


def _box_lines(text: str) -> list[int]:
    """The line of each "bbox" key. The JSON parser does not keep positions."""
    lines, line, position = [], 1, 0
    for match in re.finditer(r'"bbox"\s*:', text):
        line += text.count("\n", position, match.start())
        position = match.start()
        lines.append(line)
    return lines


def _identity(value: object) -> str:
    """Ids come as 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def _entries(folder: Folder, file: str, parts: list[Any], lines: list[int], findings: Findings) -> Iterator[Entry]:
    pictures, annotations, categories = parts
    names = {_identity(category.get("id")): tidy(str(category.get("name") or "")) for category in categories}
    findings.classes += [names[id_] for id_ in sorted(names, key=lambda id_: (len(id_), id_))]
    known = {_identity(picture.get("id")) for picture in pictures}
    if len(known) < len(pictures):
        findings.add(
            "bad-label-file", file, None, "two images share an id, so their boxes cannot be told apart. Skipped."
        )
        return
    remaining = iter(lines if len(lines) == sum("bbox" in annotation for annotation in annotations) else [])
    labels: dict[str, list[Label]] = defaultdict(list)
    for annotation in annotations:
        line = next(remaining, None) if "bbox" in annotation else None
        owner, category = _identity(annotation.get("image_id")), _identity(annotation.get("category_id"))
        try:
            if owner not in known:
                raise ValueError(f"no image has the id {owner}")
            if category not in names:
                raise ValueError(f"no category has the id {category}")
            kind = Kind.CROWD if is_true(annotation.get("iscrowd")) else Kind.OBJECT
            labels[owner].append(Label(names[category], _box(annotation), line, kind))
        except ValueError as error:
            findings.add("bad-box", file, line, f"annotation {annotation.get('id')}: {error}. The box is skipped.")

    for picture in pictures:
        written = str(picture.get("file_name") or "")
        if image := only_image(folder.resolve(written, file), written or "(no file_name)", file, None, findings):
            split = split_named_in(stem(file)) or split_of(file) or split_of(image)
            size = stated_size(picture.get("width"), picture.get("height"))
            yield Entry(image, file, None, split, labels[_identity(picture.get("id"))], size)


def _box(annotation: dict[str, Any]) -> tuple[float, float, float, float]:
    box, outline = annotation.get("bbox"), annotation.get("segmentation")
    if isinstance(box, list) and len(box) == 4:
        x, y, width, height = map(number, box)
        return x, y, x + width, y + height
    if not box and isinstance(outline, list) and outline and all(isinstance(p, list) and len(p) >= 6 for p in outline):
        points = [number(value) for polygon in outline for value in polygon]
        return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    raise ValueError("its bbox is not [x, y, width, height]")
