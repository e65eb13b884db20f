"""The run's metrics CSV: one row for each logged or evaluated step."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path

from model.files import write_atomically

_BEFORE, _AFTER = (
    ("step", "loss"),
    ("learning_rate", "gradient_norm", "images_per_second", "input_wait", "map50", "map"),
)


def losses(rows: Iterable[Mapping[str, float]]) -> list[str]:
    """The names of the parts of the loss."""
    return list(dict.fromkeys(name for row in rows for name in row if name not in _BEFORE + _AFTER))


def read(path: Path) -> list[dict[str, float]]:
    """Complete rows only: a killed run may have left half of one."""
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    rows = csv.DictReader(line for line in lines if line.endswith("\n"))
    return [{name: float(value) for name, value in row.items() if value} for row in rows]


def rewind(path: Path, step: int) -> None:
    """Start the file, or drop the rows that a resumed run will write again."""
    _write(path, [row for row in read(path) if row["step"] <= step])


def append(path: Path, row: dict[str, float]) -> None:
    with path.open("r+") as file:
        columns = file.readline().rstrip().split(",")
        if row.keys() <= set(columns):
            file.seek(0, io.SEEK_END)
            file.write(_lines(columns, [row]))
            return
    _write(path, [*read(path), row])


def _write(path: Path, rows: list[dict[str, float]]) -> None:
    columns = [*_BEFORE, *losses(rows), *_AFTER]
    write_atomically(path, f"{','.join(columns)}\n{_lines(columns, rows)}".encode())


def _lines(columns: list[str], rows: list[dict[str, float]]) -> str:
    text = io.StringIO()
    csv.DictWriter(text, columns, lineterminator="\n").writerows(
        {name: int(value) if name == "step" else f"{value:.6g}" for name, value in row.items()} for row in rows
    )
    return text.getvalue()
