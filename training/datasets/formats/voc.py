"""Pascal VOC: one XML file for each image."""

import math
import posixpath
import re
from collections.abc import Iterator

from training.datasets import shapes
from training.datasets.folder import Folder, key, stem
from training.datasets.matching import locate, members, namesakes, on_image
from training.datasets.records import Entry, Findings, Label
from training.datasets.shapes import Drawn
from training.datasets.split_names import split_named_in
from training.datasets.syntax import xml_files
from training.datasets.syntax.xml_files import Element
from training.datasets.text import tidy
from training.datasets.values import is_true, kind_of, number, number_list, numbers, stated_size

TITLE = "VOC"
SUFFIXES = (".xml",)

_SET_NAMES = ("trainval", "train", "val", "valid", "validation", "test")


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    named = namesakes(folder, folder.label_files(*SUFFIXES))
    taken = {image for images in named.values() for image in images}
    if named and not folder.chosen:
        _read_image_sets(folder, findings)
    for file, candidates in named.items():
        findings.mentioned.update(candidates)
        with findings.file(file):
            root = xml_files.parse(folder, file)
            if root is None:
                yield from on_image(folder, Entry(stem(file), file), candidates, findings)
            elif root.tag == "annotation":
                yield from _entry(folder, file, root, candidates, taken, findings)
            elif candidates:
                findings.mentioned.difference_update(candidates)
                raise ValueError(f"starts with <{root.tag}>, not VOC's <annotation>")


def _entry(
    folder: Folder, file: str, root: Element, candidates: list[str], taken: set[str], findings: Findings
) -> Iterator[Entry]:
    # The XML file's own name comes first: <filename> goes stale whenever files are renamed.
    written = (root.findtext("filename") or "").strip()
    if written and not candidates and key(stem(written)) != key(stem(file)):
        candidates = [image for image in locate(folder, file, [written])[written] if image not in taken]
    if len(candidates) > 1:
        candidates = [c for c in candidates if key(c).endswith(key(written))] or candidates
    size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
    entry = Entry(written or stem(file), file, size=size, upright=root.findtext("owner/name") == "Label Studio")
    # The PASCAL challenge counts pixels from 1. Labelling tools that borrow its format count from 0.
    origin = 1 if "PASCAL VOC" in (root.findtext("source/annotation") or "") else 0
    for element in root.iter("object"):
        if not is_true(element.findtext("deleted")):
            entry.add(xml_files.line(element), _label, element, origin)
    stated = [key(root.findtext("folder") or ""), posixpath.dirname(key(root.findtext("path") or written))]
    yield from on_image(folder, entry, candidates, findings, [posixpath.basename(name) for name in stated if name])


def _label(element: Element, origin: int) -> Label:
    about = {key(a.findtext("name") or ""): a.findtext("value") or "" for a in element.findall("attributes/attribute")}
    about |= _children(element)
    return _drawn(element, origin, about.get("rotation")).label(tidy(about.get("name", "")), kind_of(about))


def _drawn(element: Element, origin: int, rotation: str | None) -> Drawn:
    """From the object's own children: a person's <part>s have boxes too."""
    polygon = [point.text for point in element.iterfind("polygon//*") if re.fullmatch(r"[xy]\d*", point.tag)]
    if corners := _children(element.find("bndbox")):
        xmin, ymin, xmax, ymax = numbers(corners, "xmin", "ymin", "xmax", "ymax")
        drawn = shapes.turned((xmin - origin, ymin - origin, xmax, ymax), number(rotation or 0))
        return Drawn(drawn.box, shapes.traced(lambda: shapes.enclosed(number_list(polygon)))) if polygon else drawn
    if turned := _children(element.find("robndbox")):
        *box, radians = numbers(turned, "cx", "cy", "w", "h", "angle")
        return shapes.turned(shapes.from_centre(*box), math.degrees(radians))
    if polygon:
        return shapes.polygon(number_list(polygon))
    raise ValueError("the object has no <bndbox>")


def _children(element: Element | None) -> dict[str, str]:
    return {} if element is None else {child.tag: child.text or "" for child in reversed(element)}


def _read_image_sets(folder: Folder, findings: Findings) -> None:
    texts = folder.files(".txt")
    lists = {file: stem(file).lower() for file in texts if re.search(r"(^|/)imagesets/(main/)?[^/]+$", file.lower())}
    files = sorted((file for file in lists if lists[file] in _SET_NAMES), key=lambda f: _SET_NAMES.index(lists[f]))
    has_train = "train" in lists.values()  # otherwise trainval stands in for it, and holds val too
    for file in files:
        if lists[file] == "trainval" and has_train:
            continue
        split = split_named_in(lists[file]) or "train"
        for line, image in members(folder, file, findings):
            earlier = findings.image_splits.get(image, split)
            if earlier != split and (has_train or earlier != "train"):
                message = f"{image} is in two splits, {earlier} and {split}. Used in {split}."
                findings.add("duplicate", file, line, message, image)
            findings.image_splits[image] = split
    # CVAT, which adds labelmap.txt, names a list after each subset, and calls it `default` if there is none.
    from_cvat = any(posixpath.basename(file).lower() == "labelmap.txt" for file in texts)
    for file, name in lists.items():
        is_subset = name == "default" or (from_cvat and not name.endswith(tuple(f"_{known}" for known in _SET_NAMES)))
        if files and is_subset and name not in _SET_NAMES:
            for _, image in members(folder, file, findings):
                findings.image_splits.setdefault(image, split_named_in(name) or "train")
