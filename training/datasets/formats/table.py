"""CSV: one row for each box, under a header that names the columns."""

import csv
import io
import re
from collections.abc import Iterator

from training.datasets.folder import Folder, only_image, split_of, stem
from training.datasets.records import DatasetError, Entry, Findings, Kind, Label
from training.datasets.text import is_true, number, read_text, split_named_in, stated_size, tidy

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_REQUIRED = ("filename", "class", *_CORNERS)
_SYNONYMS = {
    **dict.fromkeys(["file", "image", "imagename", "imagepath", "path"], "filename"),
    **dict.fromkeys(["label", "classname", "category"], "class"),
    **dict(zip(["x1", "y1", "x2", "y2"], _CORNERS, strict=True)),
}
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # a thousand and more, or three decimals
_HEADER_WITHIN = 30  # rows


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    for file in folder.files(".csv", ".tsv"):
        try:
            yield from _entries(folder, file, findings)
        except csv.Error as error:
            findings.add("bad-label-file", file, None, f"cannot be read as CSV ({error}). Its labels are skipped.")


def _columns(cells: list[str]) -> list[str]:
    names = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
    return [name if _SYNONYMS.get(name) in names else _SYNONYMS.get(name, name) for name in names]


def _rows(text: str, file: str, findings: Findings) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, which may follow a title and decides the delimiter."""
    closest: tuple[int, list[str]] = (0, list(_REQUIRED))
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for _, cells in zip(range(_HEADER_WITHIN), reader, strict=False):
            header = _columns(cells)
            missing = [name for name in _REQUIRED if name not in header]
            if len(missing) < len(closest[1]):
                closest = reader.line_num, missing
            if missing:
                continue
            if twice := [name for name in _REQUIRED if header.count(name) > 1]:
                raise DatasetError(f"{file}, line {reader.line_num}: two columns mean {twice[0]}. Remove one.")
            for row in reader:
                if any(cell.strip() for cell in row[len(header) :]):
                    message = (
                        "has more cells than the header. Quote values that hold the delimiter. The row is skipped."
                    )
                    findings.add("bad-box", file, reader.line_num, message)
                elif any(cell.strip() for cell in row) and _columns(row) != header:
                    yield reader.line_num, dict(zip(header, map(str.strip, row), strict=False))
            return
    if len(closest[1]) <= 3:
        findings.add("bad-label-file", file, closest[0], f"the header lacks the column {', '.join(closest[1])}.")


def _entries(folder: Folder, file: str, findings: Findings) -> Iterator[Entry]:
    entries: dict[str, Entry | None] = {}
    by_image: dict[str, Entry] = {}
    for line, row in _rows(read_text(folder.root / file), file, findings):
        written = row.get("filename", "")
        if not written:
            findings.add("bad-box", file, line, "the row names no image. It is skipped.")
            continue
        if written not in entries:
            entries[written] = None
            if image := only_image(folder.resolve(written, file), written, file, line, findings):
                split = split_named_in(row.get("split", ""), stem(file)) or split_of(file) or split_of(image)
                stated = [row.get(side, "") for side in ("width", "height")]
                size = stated_size(*(re.sub("[.,]", "", v) if _GROUPED.fullmatch(v) else v for v in stated))
                entries[written] = by_image.setdefault(image, Entry(image, file, line, split, [], size))
        entry = entries[written]
        if entry is None or not any(row.get(name) for name in ("class", *_CORNERS)):  # a background image
            continue
        try:
            kind = Kind.DIFFICULT if is_true(row.get("difficult")) else Kind.OBJECT
            entry.labels.append(Label(tidy(row.get("class", "")), _box(row, entry), line, kind))
        except ValueError as error:
            findings.add("bad-box", file, line, f"{error}. The box is skipped.")
    yield from by_image.values()


def _box(row: dict[str, str], entry: Entry) -> tuple[float, float, float, float]:
    cells = [row.get(name, "") for name in _CORNERS]
    for cell, limit in zip(cells, (entry.size or (0, 0)) * 2, strict=True):
        among_whole_numbers = all(other.isdecimal() or _GROUPED.fullmatch(other) for other in cells)
        if _GROUPED.fullmatch(cell) and among_whole_numbers and number(cell) * 1000 <= limit:
            raise ValueError(f"{cell!r} could be thousands or decimals; save without thousands separators")
    xmin, ymin, xmax, ymax = map(number, cells)
    return xmin, ymin, xmax, ymax
