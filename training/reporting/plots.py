"""The report's charts."""

import io
import itertools
import warnings
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from model.errors import printable
from training.evaluation.input_sizes import InputSize
from training.evaluation.scores import Scores
from training.reporting.metrics_file import losses

matplotlib.rcParams["text.parse_math"] = False  # a "$" in a class name is text

_MOST_CURVES, _NAMED_OF_MANY = 20, 10
_LOSS_NAMES = {
    "rpn_objectness": "finding objects",
    "rpn_box": "proposed boxes",
    "head_class": "naming classes",
    "head_box": "final boxes",
    "mask": "outlines",
}
_CURVES = {
    "Validation": {"map50": "mAP@0.5", "map": "mAP@[.5:.95]"},
    "Learning rate": {"learning_rate": "learning rate"},
}


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # glyphs that the font lacks; the tables show every name
        figure.savefig(buffer, format="png", dpi=110, bbox_inches="tight")
    return buffer.getvalue()


def curves(rows: Sequence[dict[str, float]]) -> dict[str, Figure]:
    """A chart for each title, so that a narrow screen can stack them."""
    charts = {}
    for title, names in ({"Losses": {name: _LOSS_NAMES.get(name, name) for name in losses(rows)}} | _CURVES).items():
        if not any(name in row for row in rows for name in names):
            continue
        figure = Figure((4, 3))
        axes = figure.add_subplot(title=title, xlabel="step")
        for name, label in names.items():
            known = [row for row in rows if name in row]
            style = ".-" if len(known) < 30 else "-"
            axes.plot([row["step"] for row in known], [row[name] for row in known], style, label=label)
        axes.set_ylim(bottom=0)
        if len(names) > 1:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, frameon=False)
        charts[title] = figure
    return charts


def accuracy_against_time(sizes: Sequence[InputSize]) -> Figure:
    figure = Figure((4, 3))
    axes = figure.add_subplot(xlabel="milliseconds for an image")
    times = [size.milliseconds for size in sizes]
    for name, label in _CURVES["Validation"].items():
        axes.plot(times, [getattr(size, name) for size in sizes], "o-", label=label)
    axes.set(xlim=(0, 1.1 * max(times)), ylim=(0, 1))
    top = axes.secondary_xaxis("top")
    top.set_ticks(times, [size.title for size in sizes], fontsize=8, rotation=45, ha="left", rotation_mode="anchor")
    for served in (size for size in sizes if size.is_served):
        axes.axvline(served.milliseconds, color="black", linestyle=":", label="served")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3, frameon=False, fontsize=8)
    return figure


def precision_recall(scores: Scores) -> Figure:
    """Of many classes, the commonest are named, and the others are grey."""
    figure, recall = Figure((4.5, 4)), np.linspace(0, 1, 101)
    axes = figure.add_subplot(xlabel="recall", ylabel="precision at IoU 0.5", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_prop_cycle(color=[matplotlib.colormaps["tab20"]((2 * n) % 20 + n // 10) for n in range(20)])
    ranked = sorted(((n, s) for n, s in scores.classes.items() if s.boxes), key=lambda pair: -pair[1].boxes)
    named, others = (ranked[:_NAMED_OF_MANY], ranked[_NAMED_OF_MANY:]) if len(ranked) > _MOST_CURVES else (ranked, [])
    lines = [axes.plot(recall, score.curve)[0] for _, score in named]
    titles = [f"{printable(name)[:30]} {score.ap50:.2f}" for name, score in named]
    if others:
        grey = axes.plot(recall, np.transpose([s.curve for _, s in others]), color="#d8d8d8", linewidth=0.6, zorder=1)
        lines += [*axes.plot(recall, np.mean([s.curve for _, s in ranked], 0), color="black", linewidth=2.5), grey[0]]
        titles += [f"mean {scores.map50:.2f}", f"{len(others)} other classes"]
    if lines:
        axes.legend(
            lines, titles, title="AP@0.5", loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False
        )
    return figure


def confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    """Without the classes that are neither labelled nor detected."""
    shown = np.append((counts.any(0) | counts.any(1))[:-1], True)
    names = list(itertools.compress([*map(printable, classes), "(background)"], shown))
    counts = counts[shown][:, shown]
    side = min(max(4.0, 0.36 * len(names)), 18)
    figure = Figure((side, side))
    axes = figure.add_subplot(xlabel="detected as", ylabel="labelled as")
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", fontsize=8, color=colour)
    return figure
