"""CVAT's own XML: one file for all the images of a task or a project, or for the frames of a video."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from model.imaging import outlines
from model.imaging.outlines import Outline
from training.datasets import shapes
from training.datasets.folder import Folder
from training.datasets.matching import on_images
from training.datasets.records import Entry, Findings, Label, NoObjectError
from training.datasets.shapes import Drawn
from training.datasets.split_names import split_named_in
from training.datasets.syntax import painted, xml_files
from training.datasets.syntax.xml_files import Element, attributes
from training.datasets.text import tidy
from training.datasets.values import is_true, kind_of, number, numbers, stated_size

TITLE = "CVAT"
SUFFIXES = (".xml",)

_Shape = tuple[Element, dict[str, str]]


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    for file in folder.label_files(*SUFFIXES):
        with findings.file(file):
            if not re.search(r"<annotations\b", folder.text(file)[:4096], re.IGNORECASE):
                continue
            root = xml_files.parse(folder, file)
            if root is not None and root.tag == "annotations":
                findings.list_classes([tidy(name.text or "") for name in root.findall("meta/*/labels/label/name")])
                yield from on_images(folder, list(_entries(file, root)), findings)


def _entries(file: str, root: Element) -> Iterator[Entry]:
    frames = [(attributes(i), xml_files.line(i), [(s, attributes(s)) for s in i]) for i in root.findall("image")]
    tracked: dict[tuple[str, str], list[_Shape]] = defaultdict(list)
    for track in root.findall("track"):
        for shape in track:
            about = attributes(track) | attributes(shape)
            if "frame" in about and not is_true(about.get("outside")):
                tracked[about.get("subset", ""), f"frame_{about['frame'].zfill(6)}"].append((shape, about))
    frames += [({"subset": subset, "name": name}, None, drawn) for (subset, name), drawn in tracked.items()]
    for about, line, drawn in frames:
        # A project keeps each subset's images in a folder of that name.
        path = posixpath.join(about.get("subset", ""), about.get("name", ""))
        split = split_named_in(about.get("subset", root.findtext("meta/task/subset") or ""))
        entry = Entry(path, file, line, stated_size(about.get("width"), about.get("height")), split)
        for shape, its in drawn:
            if shape.tag != "tag" and not is_true(its.get("outside")):  # a tag labels the whole image
                entry.add(xml_files.line(shape), _label, shape, its)
        yield entry


def _label(shape: Element, about: dict[str, str]) -> Label:
    flags = {attributes(flag).get("name", "").lower(): flag.text for flag in shape.findall("attribute")}
    group = about.get("group_id", "0") if shape.tag in ("polygon", "mask") else "0"
    return _drawn(shape.tag, about).label(tidy(about.get("label", "")), kind_of(flags), None if group == "0" else group)


def _drawn(tag: str, about: dict[str, str]) -> Drawn:
    rotation = number(about.get("rotation") or 0)
    if tag == "box":
        xmin, ymin, xmax, ymax = numbers(about, "xtl", "ytl", "xbr", "ybr")
        return shapes.turned((xmin, ymin, xmax, ymax), rotation)
    if tag == "ellipse":
        x, y, radius_x, radius_y = numbers(about, "cx", "cy", "rx", "ry")
        return shapes.ellipse(x, y, radius_x, radius_y, rotation)
    if tag == "mask":
        place = numbers(about, "left", "top", "width", "height")
        return Drawn(shapes.from_corner(*place), shapes.traced(_painted, about.get("rle", ""), place))
    if tag == "polygon":
        return shapes.polygon(_listed(about.get("points", "")))
    raise (NoObjectError if tag in ("points", "polyline", "skeleton") else ValueError)(f"a <{tag}> has no box")


def _painted(runs: str, place: list[float]) -> Outline:
    left, top, width, height = place
    return outlines.from_mask(painted.of_runs(_listed(runs), height, width), left, top)


def _listed(text: str) -> list[float]:
    return [number(value) for value in re.findall(r"[^,;\s]+", text)]
