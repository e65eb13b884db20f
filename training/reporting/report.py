"""The report of a run or an evaluation: one HTML file that needs nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from model.config import InputSpec
from model.files import write_atomically
from model.imaging import drawing
from training.console import say
from training.datasets.records import Dataset, Kind
from training.evaluation import input_sizes
from training.evaluation.input_sizes import InputSize
from training.evaluation.mistakes import Verdict
from training.evaluation.scores import Scores, Table
from training.inputs.examples import open_picture
from training.reporting import metrics_file, pages, plots, verdict

_WORST, _SIDE = 9, 960
_RIGHT, _WRONG, _MISSED = "#1b7f3b", "#d7263d", "#1f5fd0"


@dataclass(frozen=True)
class Course:
    """How a run went."""

    notes: list[str]  # the plan's
    metrics: Path
    steps: int  # that were planned
    last_step: int
    ended: str | None  # why
    kept_step: int  # whose weights the model has
    was_short: bool  # it had far fewer steps than it would have chosen
    input_sizes: Sequence[InputSize] = ()  # that the model was scored and timed at


class Report:
    """`scores` is None for a run without validation. An evaluation has no `run`, but `notes` on what it scored."""

    def __init__(
        self, dataset: Dataset, scores: Scores | None, run: Course | None = None, notes: Sequence[str] = ()
    ) -> None:
        curves = plots.curves(metrics_file.read(run.metrics)) if run else {}
        sizes = sorted(run.input_sizes) if run else []
        covered = dataset.splits["train"] if run or scores is None else scores.samples
        self._fields: dict[str, object] = {
            "name": dataset.name,
            "summary": verdict.NO_SCORES,
            "date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            "run": run,
            "scores": scores,
            "notes": notes,
            "curves": {title: plots.png(chart) for title, chart in curves.items()},
            "coverage": verdict.on_coverage(covered, dataset.classes, "training" if run else "scored"),
            "speeds": Table(*input_sizes.table(sizes)) if sizes else None,
            "speed_chart": plots.png(plots.accuracy_against_time(sizes)) if sizes else None,
            "problems": [str(problem).removeprefix(".: ") for problem in dataset.problems],
        }
        if scores is None:
            return
        verdicts = scores.verdicts
        self._fields |= {
            "summary": verdict.sentences(scores, bool(run and run.was_short)),
            "thresholds": verdict.on_thresholds(scores) if run else "",
            "alarms": [len(each.found.scores) for each in verdicts if not len(each.sample.boxes)],
            "charts": {
                "Precision and recall": plots.png(plots.precision_recall(scores)),
                "Confusion matrix": plots.png(plots.confusion_matrix(scores.confusion, dataset.classes)),
            },
            "worst": [_figure(dataset, v) for v in sorted(verdicts, key=lambda v: -v.errors)[:_WORST] if v.errors],
        }

    def html(self, version: int | None = None) -> str:
        return pages.render("report.html", **self._fields, version=version)

    def write(self, path: Path, version: int | None = None) -> None:
        write_atomically(path, self.html(version).encode())
        if version is None:
            say(f"Report: {path}")


def _figure(dataset: Dataset, judged: Verdict) -> tuple[str, bytes, bytes]:
    """A caption, the labels and the detections. In one picture, a false box would cover the object that it missed."""
    sample, names, found, missed = judged.sample, dataset.classes, judged.found, set(judged.missed)
    labelled = [
        drawing.Mark(
            sample.boxes[n], names[sample.classes[n]], _MISSED if n in missed else _RIGHT, sample.every_outline[n]
        )
        for n in sorted(np.flatnonzero(sample.kinds == Kind.OBJECT), key=lambda n: n in missed)
    ]
    right, wrong = found.select(judged.correct), found.select(~judged.correct)
    detected = drawing.marks(right, names, _RIGHT) + drawing.marks(wrong, names, _WRONG)
    picture = open_picture(dataset.root, sample, InputSpec(_SIDE, _SIDE))
    left, beside = (drawing.to_jpeg(drawing.draw(picture, m, longest_side=_SIDE), 75) for m in (labelled, detected))
    return f"{sample.name}: {len(missed)} missed, {len(wrong.scores)} false", left, beside
