"""YOLO: one text file for each image and one object on each line, in shares of the image's sides."""

import posixpath
import re
from array import array
from collections.abc import Iterator

from training.datasets import class_lists
from training.datasets.class_lists import ClassList
from training.datasets.folder import Folder, key, stem
from training.datasets.formats.yolo_parts import rows
from training.datasets.formats.yolo_parts.description import describe
from training.datasets.formats.yolo_parts.rows import LabelRow, Layout
from training.datasets.matching import namesakes, on_image
from training.datasets.records import Entry, Findings, Label, NoObjectError
from training.datasets.text import numbered_lines
from training.datasets.values import fields, number

TITLE = "YOLO"
SUFFIXES = (".txt", ".yaml", ".yml")

_ROW = re.compile(r"\s*\d+([\s,;]+[-+\d.eE]+){4}")
_KITTI_ROW = re.compile(r"^[ \t]*[^\W\d]\S*([ \t,;]+[-+\d.eE]+){14}", re.MULTILINE)


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    files = [file for file in folder.label_files(".txt") if posixpath.basename(file).lower() not in class_lists.USUAL]
    named = namesakes(folder, (file for file in files if "imagesets" not in file.lower().split("/")))
    parsed: dict[str, tuple[Entry, list[LabelRow]]] = {}
    for file, images in named.items():
        with findings.file(file):
            text = folder.text(file)
            # Not a README or a list of images: it has an image of its name, or else starts like a label file.
            if (images or _ROW.match(text)) and not _KITTI_ROW.search(text):
                parsed[file] = _rows(text, file)
    if not parsed:
        return
    about = describe(folder, findings)
    findings.classes += about.classes.names.values()
    if about.scope:
        outside = {image for image in folder.images if not key(image).startswith(about.scope)}
        findings.mentioned |= outside
        parsed = {file: found for file, found in parsed.items() if outside.isdisjoint(named[file])}
        if outside:
            message = f"its `path` picks {about.scope}, so {len(outside)} images elsewhere are skipped."
            findings.add("unlisted", about.classes.file, None, message)
    every_row = [row for _, its_rows in parsed.values() for row in its_rows]
    layout = rows.decide(every_row, about, folder, findings)
    classes = about.classes
    if min(classes.names, default=0) == 1 and any(row.class_index == 0 for row in every_row):  # the list counts from 1
        classes = ClassList(classes.file, {number - 1: name for number, name in classes.names.items()})
    for file in list(parsed):
        entry, its_rows = parsed.pop(file)
        entry.upright = about.from_label_studio
        for row in its_rows:
            entry.add(row.line, _label, row, layout, classes)
        if its_rows or entry.faults or not about.from_label_studio:  # its file for a task that nobody opened is empty
            yield from on_image(folder, entry, named[file], findings)


def _rows(text: str, file: str) -> tuple[Entry, list[LabelRow]]:
    """The entry has no labels yet, only the faults of the other rows."""
    entry, found = Entry(f"{stem(file)}.*", file, fractions=True), []
    for line, row in numbered_lines(text):
        if row.startswith("#") or not (written := fields(row.replace("\uff0c", ","))):
            continue
        try:
            if not re.search(r"\d", row):
                raise NoObjectError("the line has no numbers")
            index, *values = map(number, written)
            if index < 0 or not index.is_integer():
                raise ValueError(f"the class must be a whole number from 0, not {index:g}")
            if len(values) < 4:
                raise ValueError(f"{len(values)} values follow the class, but a box has 4")
            found.append(LabelRow(file, line, int(index), array("d", values)))
        except ValueError as error:
            entry.faults.append((line, error))
    return entry, found


def _label(row: LabelRow, layout: Layout, classes: ClassList) -> Label:
    return layout(row.values).label(classes.name(row.class_index))
