"""The run's report: one HTML file that needs nothing else."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path

from model.config import InputSpec
from model.files import write_atomically
from model.imaging import drawing
from model.imaging.detections import Detections
from training.console import score_text
from training.datasets.records import Dataset, Sample
from training.evaluation.mistakes import Verdict, confusion, judge
from training.evaluation.scores import Scores
from training.inputs.examples import open_picture
from training.reporting import metrics_file, plots

_WORST, _PROBLEMS = 9, 500
_RIGHT, _WRONG, _MISSED = "#1b7f3b", "#d7263d", "#1f5fd0"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; color: #1c2330 }
img { max-width: 100%; vertical-align: top } table { border-collapse: collapse }
td, th { padding: .15em 1em; border-bottom: 1px solid #ddd; text-align: right } tr > :first-child { text-align: left }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); gap: 1em }
figure { margin: 0; overflow-wrap: anywhere }
"""


def write(
    page_file: Path,
    metrics: Path,
    dataset: Dataset,
    samples: Sequence[Sample],
    results: Sequence[Detections],
    scores: Scores,
    notes: list[str],
) -> None:
    verdicts = [judge(sample, found, scores.threshold) for sample, found in zip(samples, results, strict=True)]
    worst = [v for v in sorted(verdicts, key=lambda verdict: -verdict.errors)[:_WORST] if v.errors]
    alarms = [len(verdict.found.scores) for verdict in verdicts if not len(verdict.sample.boxes)]
    alarm_rate = f"{sum(alarms) / len(alarms):.2f}, over {len(alarms)} images" if alarms else "n/a, as there are none"
    rows = "".join(
        f"<tr><td>{escape(name)}<td>{s.boxes}<td>{score_text(s.ap50)}<td>{score_text(s.ap)}"
        for name, s in scores.classes.items()
    )
    problems = [str(problem) for problem in dataset.problems[:_PROBLEMS]]
    title = escape(f"Training on {dataset.root.resolve().name}")
    page = f"""<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>
<h1>{title}</h1>
<p><b>mAP@0.5 {score_text(scores.map50)}</b>, mAP@[.5:.95] {score_text(scores.map)}, on {len(samples)}
{"validation" if "val" in dataset.splits else "training"} images.
The recommended threshold is <b>{scores.threshold:.2f}</b>, which has the best F1: {scores.f1:.3f}.
False alarms per background image at that threshold: {alarm_rate}.
{_bullets(notes)}
<h2>Curves</h2>{_image(plots.curves(metrics_file.read(metrics)), "png", "Losses, scores and learning rate")}
<h2>Classes</h2><table><tr><th>class<th>boxes<th>AP@0.5<th>AP@[.5:.95]{rows}</table>
<h2>Precision and recall</h2>{_image(plots.precision_recall(scores), "png", "Precision-recall curves")}
<h2>Confusion matrix</h2>
{_image(plots.confusion_matrix(confusion(verdicts, len(dataset.classes)), dataset.classes), "png", "Confusion matrix")}
<h2>Worst images</h2>
<p>Green is right, red is a false alarm, and blue is a labelled object that was missed.
A confident false alarm is often an object that lacks its label.
<div class="grid">{"".join(_figure(dataset, verdict) for verdict in worst)}</div>
<h2>Problems in the data: {len(dataset.problems)}</h2>{_bullets(problems)}
</html>"""
    write_atomically(page_file, page.encode(errors="replace"))


def _bullets(lines: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}' for line in lines)}</ul>"


def _image(content: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def _figure(dataset: Dataset, verdict: Verdict) -> str:
    sample, names = verdict.sample, dataset.classes
    marks = [drawing.Mark(box, "", _RIGHT) for box in verdict.found.boxes[verdict.correct]]
    marks += [drawing.Mark(sample.boxes[index], names[sample.classes[index]], _MISSED) for index in verdict.missed]
    wrong = verdict.found.select(~verdict.correct)
    marks += drawing.marks(wrong, names, _WRONG)
    drawn = drawing.draw(open_picture(dataset.root, sample, InputSpec(640, 640)), marks, longest_side=640)
    caption = escape(f"{sample.name}: {len(verdict.missed)} missed, {len(wrong.scores)} false")
    return (
        f"<figure>{_image(drawing.to_jpeg(drawn, 80), 'jpeg', sample.name)}<figcaption>{caption}</figcaption></figure>"
    )
