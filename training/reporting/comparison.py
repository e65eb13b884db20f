"""A comparison of two versions as tables, and as a page with the images where they differ most."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model.imaging import drawing, images
from model.imaging.detections import Detections
from model.outputs import guard
from training.console import score_text
from training.datasets.records import Sample
from training.evaluation.comparison import Comparison, Contender, Difference
from training.evaluation.scores import Table
from training.reporting import pages

_SHOWN, _SIDE = 12, 960  # images, and their pixels
_COLOURS = {"kept": "#5f6368", "lost": "#d7263d", "gained": "#1f5fd0"}


Captioned = tuple[str, Table]


def accuracy_table(comparison: Comparison, samples: Sequence[Sample], classes: Sequence[str]) -> Captioned:
    old, new = (contender.score(samples, classes) for contender in (comparison.old, comparison.new))
    pairs = [*((name, old.classes[name], new.classes[name]) for name in classes), ("all", old.total, new.total)]
    rows: list[list[object]] = []
    for name, before, after in pairs:
        cells = [(getattr(before, c), getattr(after, c)) for c in ("ap50", "ap", "precision", "recall")]
        if any(cell != (None, None) for cell in cells):
            rows.append([name, *(f"{score_text(a)} → {score_text(b)}" for a, b in cells)])
    caption = (
        f"Scores of {comparison.old.title} → {comparison.new.title}. Precision and recall are at the served thresholds."
    )
    return caption, Table(["class", "AP@0.5", "AP@[.5:.95]", "precision", "recall"], rows)


def agreement_table(comparison: Comparison) -> Captioned:
    agreement = comparison.agreement
    caption = (
        f"Boxes that {comparison.new.title} keeps, gains and loses against {comparison.old.title}. "
        f"They differ on {len(comparison.differences)} of {agreement.images} images."
    )
    return caption, Table(
        ["class", "kept", "gained", "lost"],
        [[name, *counts] for name, counts in [*agreement.by_class().items(), ("all", agreement.total())]],
    )


def speed_table(comparison: Comparison) -> Captioned:
    return "Speed on this machine, without decoding.", Table(
        ["model", "runtime", "precision", "device", "median ms an image"],
        [
            [each.title, each.loaded.name, each.loaded.precision, each.loaded.gpu or "CPU", f"{each.median_ms:.1f}"]
            for each in (comparison.old, comparison.new)
        ],
    )


def write_page(file: Path, comparison: Comparison, notes: Sequence[str], tables: Sequence[Captioned]) -> None:
    largest = sorted(comparison.differences, key=lambda difference: -difference.size)[:_SHOWN]
    page = pages.render(
        "compare.html",
        old=comparison.old.title,
        new=comparison.new.title,
        notes=notes,
        tables=tables,
        colours=_COLOURS,
        pairs=[(difference, *_pictures(comparison, difference)) for difference in largest],
    )
    guard.write(file, page.encode())


def _pictures(comparison: Comparison, difference: Difference) -> tuple[bytes, bytes]:
    image = images.decode(difference.file.read_bytes(), lambda width, height: _SIDE / max(width, height))

    def picture(contender: Contender, found: Detections, changed: np.ndarray, colour: str) -> bytes:
        classes = contender.manifest.classes
        marks = drawing.marks(found.select(~changed), classes, _COLOURS["kept"])
        marks += drawing.marks(found.select(changed), classes, colour)
        return drawing.to_jpeg(drawing.draw(image, marks, _SIDE), 75)

    return (
        picture(comparison.old, difference.old, difference.changes.lost, _COLOURS["lost"]),
        picture(comparison.new, difference.new, difference.changes.gained, _COLOURS["gained"]),
    )
