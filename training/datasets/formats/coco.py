"""COCO JSON: one file for each split."""

import posixpath
import re
from collections.abc import Iterator

from model.imaging import outlines
from model.imaging.outlines import Outline
from model.outputs.unreviewed import UNREVIEWED
from training.datasets import shapes
from training.datasets.export import MARK
from training.datasets.folder import Folder
from training.datasets.matching import on_images
from training.datasets.model_labels import ADVICE
from training.datasets.records import Entry, Findings, Label
from training.datasets.shapes import Drawn
from training.datasets.split_names import split_named_in
from training.datasets.syntax import json_files, painted
from training.datasets.syntax.json_files import Object, first, member, objects
from training.datasets.values import four_numbers, identity, kind_of, number, number_list, stated_size

TITLE = "COCO"
SUFFIXES = (".json",)

_OTHER_TASKS = ("captions_", "panoptic_", "stuff_")
_PATH_KEYS = ("file_name", "filename", "file", "path", "file_path", "image_name", "im_name", "name", "coco_url", "url")


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    names = {file: posixpath.basename(file).lower() for file in folder.label_files(*SUFFIXES)}
    files = [file for file, name in names.items() if folder.chosen or not name.startswith(_OTHER_TASKS)]
    keypoints = [file for file in files if "keypoints" in names[file]]
    yield from _read(folder, [file for file in files if "keypoints" not in names[file]], findings)
    # A keypoints file repeats the instances of one class, so it counts only for images that have no others.
    if labelled := set(findings.mentioned):
        keypoints = [file for file in keypoints if not names[file].startswith("person_keypoints_")]
    yield from (entry for entry in _read(folder, keypoints, findings) if entry.image not in labelled)


def _read(folder: Folder, files: list[str], findings: Findings) -> Iterator[Entry]:
    for file, content, text in json_files.documents(folder, files, "images|annotations", findings):
        if not isinstance(content, dict) or "images" not in content:
            continue
        with findings.file(file):
            if not content.keys() & {"annotations", "annotation"}:
                raise ValueError('lists images, but has no "annotations"')
            annotations = objects(first(content, "annotations", "annotation"), "annotations")
            if not annotations or not all(_is_another_task(annotation) for annotation in annotations):
                yield from on_images(folder, _entries(file, content, annotations, _box_lines(text), findings), findings)


def _is_another_task(annotation: Object) -> bool:
    return "bbox" not in annotation and ("caption" in annotation or "segments_info" in annotation)


def _box_lines(text: str) -> list[int]:
    """The line of each "bbox" key. The JSON parser does not keep positions."""
    lines, line, position = [], 1, 0
    for match in re.finditer(r'"bbox"\s*:', text):
        line += text.count("\n", position, match.start())
        position = match.start()
        lines.append(line)
    return lines


def _entries(
    file: str, content: Object, annotations: list[Object], lines: list[int], findings: Findings
) -> list[Entry]:
    pictures, categories = (objects(content.get(part), part) for part in ("images", "categories"))
    names = {identity(first(c, "id", "category_id")): json_files.name(first(c, "name", "label")) for c in categories}
    findings.list_classes([names[id_] for id_ in sorted(names, key=lambda id_: (len(id_), id_))])
    info = member(content, "info")
    if UNREVIEWED.lower() in info:
        findings.add("unreviewed", file, None, f'{ADVICE}, or delete "{UNREVIEWED}" from its "info" if they are right.')
    from_label_studio = str(info.get("contributor")).lower() == "label studio"
    entries = {
        identity(first(picture, "id", "image_id")): Entry(
            str(first(picture, *_PATH_KEYS) or ""),
            file,
            size=stated_size(picture.get("width"), picture.get("height")),
            split=split_named_in(str(picture.get("split"))) if MARK in info else None,
            upright=from_label_studio or MARK in info,
        )
        for picture in pictures
    }
    if len(entries) < len(pictures):
        raise ValueError("two images share an id, so their boxes cannot be told apart")
    remaining = iter(lines if len(lines) == sum("bbox" in annotation for annotation in annotations) else [])
    for annotation in annotations:
        line = next(remaining, None) if "bbox" in annotation else None
        if (owner := identity(annotation.get("image_id"))) in entries:
            entries[owner].add(line, _label, annotation, names)
        else:
            findings.add("bad-box", file, line, f"no image has the id {owner}. The box is skipped.")
    # Label Studio lists a task that nobody opened just as it lists an empty scene.
    return [entry for entry in entries.values() if entry.labels or entry.faults or not from_label_studio]


def _label(annotation: Object, names: dict[str, str]) -> Label:
    category = identity(annotation.get("category_id"))
    if category not in names and (names or not category.isdecimal()):
        raise ValueError(f"no category has the id {category}")
    flags = member(annotation, "attributes") | annotation
    # CVAT, which adds `attributes`, sets iscrowd on every painted mask, because COCO ties it to run-length coding.
    if member(annotation, "segmentation") and isinstance(annotation.get("attributes"), dict):
        flags["iscrowd"] = False
    return _drawn(annotation).label(names.get(category, f"class_{category}"), kind_of(flags))


def _drawn(annotation: Object) -> Drawn:
    box, written = annotation.get("bbox"), annotation.get("segmentation")
    outline = shapes.traced(outline_of, written) if written and written != [[]] else None
    if box:
        # CVAT gives a turned rectangle as it was before the turn. A mask's box already encloses it.
        rotation = 0 if member(annotation, "segmentation") else member(annotation, "attributes").get("rotation")
        drawn = shapes.turned(shapes.from_corner(*four_numbers(box)), number(rotation or 0))
        return Drawn(drawn.box, drawn.outline or outline)
    if isinstance(written, list) and outline:
        return Drawn(shapes.around([value for polygon in _polygons(written) for value in polygon]), outline)
    if isinstance(outline, Outline):
        return Drawn(outline.bounds, outline)
    raise ValueError("the annotation has no bbox")


def outline_of(written: object) -> Outline:
    """From a `segmentation`."""
    if isinstance(written, list):
        return shapes.enclosed(*_polygons(written))
    if not isinstance(written, dict) or len(size := number_list(written.get("size", []))) != 2:
        raise ValueError("it is neither polygons nor run lengths with a size")
    if isinstance(counts := written.get("counts"), str):
        return outlines.from_mask(painted.of_coco_text(counts, *size))
    return outlines.from_mask(painted.of_runs(number_list(counts), size[1], size[0]).T)  # column by column


def _polygons(written: list[object]) -> list[list[float]]:
    """Some tools leave out the outer list."""
    return [number_list(polygon) for polygon in (written if isinstance(written[0], list) else [written])]
