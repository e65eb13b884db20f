"""What the commands print. Users' text is never read as markup or as terminal codes."""

import time
from collections.abc import Iterable, Sequence
from typing import Self

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from model.errors import printable

_PLAIN_LINE_SECONDS = 15
_LEAST_NAME = 12  # characters of a line, for a name in a table

# In a notebook too it prints plain lines, which need no widget.
console = Console(markup=False, highlight=False, emoji=False, force_jupyter=False)


def say(message: str) -> None:
    console.print("\n".join(map(printable, message.split("\n"))), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Where it is too wide, only the names in its first column are wrapped."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    names, *figures = (max(map(cell_len, column)) for column in zip(header, *cells, strict=True))
    rest = sum(figures) + 3 * len(figures) + 2  # with the gaps and the edges
    width = rest + min(names, max(console.width - rest, _LEAST_NAME))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, width=width)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold", no_wrap=index > 0)
    for row in cells:
        table.add_row(*map(Text, row))
    console.print(table, crop=False)


def score_text(score: float | None) -> str:
    return "n/a" if score is None else f"{score:.3f}"


def duration(seconds: float) -> str:
    return f"{int(seconds) // 60}m{int(seconds) % 60:02}s"


class Bar:
    """A progress bar on a terminal, and a plain line now and then elsewhere."""

    def __init__(self, title: str, total: int, done: int = 0) -> None:
        self._title, self._total, self._first, self._done = title, total, done + 1, done
        self._started = self._printed = time.monotonic()
        self._bar = Progress(
            TextColumn(title),
            BarColumn(bar_width=16),
            MofNCompleteColumn(),
            TimeRemainingColumn(compact=True),
            TextColumn("{task.description}", markup=False),
            console=console,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("", total=total, completed=done)

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bar.stop()

    def end_at(self, total: int) -> None:
        self._total = total
        self._bar.update(self._task, total=total)

    def advance(self, detail: str = "") -> None:
        self._done += 1
        now = time.monotonic()
        if self._done == self._first:  # the first item compiles, which says nothing about the rest
            self._started = self._printed = now
        if console.is_terminal:
            self._bar.update(self._task, completed=self._done, description=detail)
        elif now - self._printed >= _PLAIN_LINE_SECONDS or self._done == self._total:
            self._printed = now
            left = (now - self._started) / max(self._done - self._first, 1) * (self._total - self._done)
            say(f"{self._title} {self._done}/{self._total}, {duration(left)} left  {detail}".rstrip())
