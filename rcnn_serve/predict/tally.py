"""What `predict` tells the user on standard error: progress, skipped files, a count for each class, and totals."""

import sys
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from tqdm import tqdm

from model.errors import printable
from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from rcnn_serve.predict.sources import Feed
from rcnn_serve.video.frame import Moment

_Item = TypeVar("_Item")

PLAIN_LINE_SECONDS = 15


def say(message: str) -> None:
    tqdm.write(printable(message), sys.stderr)


class Tally:
    def __init__(self, quiet: bool) -> None:
        self.skipped = 0
        self.images = 0
        self._quiet = quiet
        self._boxes: Counter[str] = Counter()
        self._frames: Counter[str] = Counter()  # by video or camera
        self._lines: dict[str, dict[str, dict[str, dict[str, int]]]] = {}  # each video's latest
        self._zones: dict[tuple[str, str], Counter[str]] = {}  # the most at once, by video and zone

    def remark(self, message: str) -> None:
        if not self._quiet:
            say(message)

    def skip(self, reason: str) -> None:
        self.skipped += 1
        say(f"Skipped: {reason}")

    def progress(self, items: Iterable[_Item], feed: Feed) -> Generator[_Item]:
        """A bar on a terminal, and a plain line now and then elsewhere."""
        if self._quiet:
            yield from items
            return
        total = feed.length()
        if sys.stderr.isatty():
            with tqdm(items, total=total, unit=" images", leave=False) as bar:
                yield from bar
            return
        began = shown = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) - shown >= PLAIN_LINE_SECONDS:
                shown, rate = now, done / (now - began)
                of = left = ""
                if total and done <= total:
                    of, left = f" of {total:,}", f", {tqdm.format_interval((total - done) / rate)} left"
                dropped = f", {lost:,} dropped" if (lost := sum(feed.dropped().values())) else ""
                say(f"Progress: {done:,}{of} images, {rate:.1f} a second{left}{dropped}")

    def add(self, source: Input, prediction: Prediction) -> None:
        self.images += 1
        self._boxes.update(prediction.labels)
        if isinstance(source, Moment):
            self._frames[source.sequence] += 1
            self._lines[source.sequence] = prediction.lines
            for zone, counts in prediction.zones.items():
                self._zones[source.sequence, zone] = self._zones.get((source.sequence, zone), Counter()) | Counter(
                    counts
                )

    def show(self, began: float, dropped: Mapping[str, int]) -> None:
        skipped = f" {_counted(self.skipped, 'file')} skipped." if self.skipped else ""
        found = f"{_counted(self._boxes.total(), 'detection')} in {_counted(self.images, 'image')}"
        self.remark(f"{found}, in {time.monotonic() - began:.1f} s.{skipped}")
        for label, count in self._boxes.most_common():
            self.remark(f"{count:>9,}  {label}")
        for camera, lost in dropped.items():
            say(f"Dropped {_counted(lost, 'frame')} of {lost + self._frames[camera]:,} to keep up with {camera}.")
        _table(("source", "line", "class", "in", "out"), list(self._line_rows()))
        rows = [(*key, *item) for key, most in self._zones.items() for item in most.most_common() or [("-", 0)]]
        _table(("source", "zone", "class", "most at once"), rows)

    def _line_rows(self) -> Iterator[tuple[str, str, str, int, int]]:
        for sequence, lines in self._lines.items():
            for name, ways in lines.items():
                for label, _ in (Counter(ways["in"]) + Counter(ways["out"])).most_common() or [("-", 0)]:
                    yield sequence, name, label, ways["in"].get(label, 0), ways["out"].get(label, 0)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Three columns of text, then numbers."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in [[], *cells] if rows else ():
        say("  ".join((cell.ljust if place < 3 else cell.rjust)(widths[place]) for place, cell in enumerate(row)))


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
