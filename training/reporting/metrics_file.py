"""The run's metrics CSV: one row for each logged or evaluated step."""

import csv
import io
from pathlib import Path

from model.files import write_atomically

LOSSES = ("rpn_objectness", "rpn_box", "head_class", "head_box")
COLUMNS = ("step", "loss", *LOSSES, "learning_rate", "gradient_norm", "images_per_second", "input_wait", "map50", "map")


def read(path: Path) -> list[dict[str, float]]:
    """Complete rows only: a killed run may have left half of one."""
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    rows = csv.DictReader(line for line in lines if line.endswith("\n"))
    return [{name: float(value) for name, value in row.items() if value} for row in rows]


def _lines(rows: list[dict[str, float]]) -> str:
    text = io.StringIO()
    csv.DictWriter(text, COLUMNS, lineterminator="\n").writerows(
        {name: int(value) if name == "step" else f"{value:.6g}" for name, value in row.items()} for row in rows
    )
    return text.getvalue()


def rewind(path: Path, step: int) -> None:
    """Start the file, or drop the rows that a resumed run will write again."""
    kept = [row for row in read(path) if row["step"] <= step]
    write_atomically(path, f"{','.join(COLUMNS)}\n{_lines(kept)}".encode())


def append(path: Path, row: dict[str, float]) -> None:
    with path.open("a") as file:
        file.write(_lines([row]))
