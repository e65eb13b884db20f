"""CSV with any common delimiter, and with a title or blank rows above its header."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from training.datasets.records import Findings, MalformedError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 30  # rows


class Row(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    delimiter: str
    line: int  # 0 where the file has none
    columns: list[str]


def column_name(cell: str) -> str:
    return re.sub(r"[^a-z0-9]", "", cell.lower())


def rows(text: str, delimiter: str) -> Iterator[Row]:
    """Those that are not blank."""
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield Row(reader.line_num, stripped)
    except csv.Error as error:
        raise MalformedError(f"cannot be read as CSV ({error})", reader.line_num) from error


def openings(text: str) -> Iterator[tuple[str, list[Row]]]:
    """The first rows under each delimiter."""
    for delimiter in _DELIMITERS:
        yield delimiter, list(itertools.islice(rows(text[:100_000], delimiter), _HEADER_WITHIN))


def find_header(text: str, accepts: Callable[[list[str]], bool]) -> Header | None:
    for delimiter, opening in openings(text):
        for line, cells in opening:
            if accepts(columns := [column_name(cell) for cell in cells]):
                return Header(delimiter, line, columns)
    return None


def records(text: str, header: Header, file: str, findings: Findings) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, by column. A header that is repeated, as in joined files, is left out."""
    for line, cells in rows(text, header.delimiter):
        if line <= header.line or all(
            column_name(cell) == name for cell, name in zip(cells, header.columns, strict=False)
        ):
            continue
        if any(cells[len(header.columns) :]):
            message = "has more cells than the header. Quote values that hold the delimiter. The row is skipped."
            findings.add("bad-box", file, line, message)
        else:
            yield line, dict(zip(header.columns, cells, strict=False))
