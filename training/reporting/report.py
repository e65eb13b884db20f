"""The run's report: one HTML file that needs nothing else."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import numpy as np

from model.config import InputSpec
from model.files import write_atomically
from model.imaging import drawing
from model.imaging.detections import Detections
from training.console import say, score_text
from training.datasets.records import Dataset, Sample
from training.evaluation.mistakes import Verdict, confusion, judge
from training.evaluation.scores import Scores
from training.inputs.examples import open_picture
from training.reporting import metrics_file, plots, verdict

_WORST = 9
_RIGHT, _WRONG, _MISSED = "#1b7f3b", "#d7263d", "#1f5fd0"

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters |= {"score": score_text, "base64": lambda content: base64.b64encode(content).decode()}


class Report:
    """`progress` tells the last step, the best one, and why the steps ended."""

    def __init__(
        self,
        dataset: Dataset,
        samples: Sequence[Sample],
        results: Sequence[Detections],
        scores: Scores,
        metrics: Path,
        notes: list[str],
        steps: int,
        progress: object,
    ) -> None:
        thresholds = np.array([score.threshold for score in scores.classes.values()])
        verdicts = [
            judge(sample, found, thresholds[found.classes]) for sample, found in zip(samples, results, strict=True)
        ]
        counts = confusion(verdicts, len(dataset.classes))
        self._fields = {
            "name": dataset.name,
            "summary": verdict.sentences(scores, counts),
            "date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            "progress": progress,
            "steps": steps,
            "notes": notes,
            "scores": scores,
            "images": len(samples),
            "split": "validation" if "val" in dataset.splits else "training",
            "alarms": [len(each.found.scores) for each in verdicts if not len(each.sample.boxes)],
            "charts": {
                "Curves": plots.curves(metrics_file.read(metrics)),
                "Precision and recall": plots.precision_recall(scores),
                "Confusion matrix": plots.confusion_matrix(counts, dataset.classes),
            },
            "worst": [_figure(dataset, v) for v in sorted(verdicts, key=lambda v: -v.errors)[:_WORST] if v.errors],
            "problems": dataset.problems,
        }

    def write(self, path: Path, version: int | None = None) -> None:
        page = _templates.get_template("report.html").render(self._fields, version=version)
        write_atomically(path, page.encode(errors="replace"))
        if version is None:
            say(f"Report: {path}")


def _figure(dataset: Dataset, judged: Verdict) -> tuple[str, bytes]:
    sample, names, wrong = judged.sample, dataset.classes, judged.found.select(~judged.correct)
    marks = [drawing.Mark(box, "", _RIGHT) for box in judged.found.boxes[judged.correct]]
    marks += [drawing.Mark(sample.boxes[index], names[sample.classes[index]], _MISSED) for index in judged.missed]
    marks += drawing.marks(wrong, names, _WRONG)
    drawn = drawing.draw(open_picture(dataset.root, sample, InputSpec(640, 640)), marks, longest_side=640)
    return f"{sample.name}: {len(judged.missed)} missed, {len(wrong.scores)} false", drawing.to_jpeg(drawn, 80)
