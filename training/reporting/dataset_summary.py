"""The report on a dataset that `training.check` gives and every run opens with."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from model.config import InputSpec
from model.imaging import views
from training.console import say, show_table
from training.datasets import formats
from training.datasets.records import Dataset, Problem, count_boxes
from training.inputs import sizing

_SHOWN_OF_A_KIND = 5


def obstacle(dataset: Dataset) -> str | None:
    """Why the dataset cannot be trained on, if so."""
    if "train" not in dataset.splits:
        return f"{dataset.title} has no training images, only {' and '.join(dataset.splits)}. Add a `train` split."
    if not count_boxes(dataset.splits["train"], scored_only=True):
        return f"The training split of {dataset.title} has no boxes to learn from."
    return None


def too_small(dataset: Dataset, spec: InputSpec) -> list[Problem]:
    problems = []
    for sample in (sample for samples in dataset.splits.values() for sample in samples):
        sides = sizing.sides(sample) * views.finest_scale(spec, sample.width, sample.height)
        if count := int((sides < sizing.TOO_SMALL).sum()):
            message = (
                f"{count} of its objects are too small for the input size: down to {sides.min():.1f} px "
                f"at {spec.long_side}x{spec.short_side}. Raise --image-size, or use --tile."
            )
            problems.append(Problem("too-small", sample.name, None, message, sample.name))
    return problems


def to_json(dataset: Dataset) -> dict[str, Any]:
    counts = {name: count_boxes(samples) for name, samples in dataset.splits.items()}
    return {
        "format": dataset.format,
        "classes": dataset.classes,
        "splits": {
            name: {
                "images": len(samples),
                "boxes": counts[name].total(),
                "outlines": sum(bool(outline) for sample in samples for outline in sample.outlines),
                "background": sum(not len(sample.boxes) for sample in samples),
                "classes": {label: counts[name][index] for index, label in enumerate(dataset.classes)},
            }
            for name, samples in dataset.splits.items()
        },
        "problems": [asdict(problem) for problem in dataset.problems],
    }


def show(dataset: Dataset, every_problem: bool) -> None:
    splits = to_json(dataset)["splits"]
    titles = " and ".join(formats.reader(name).TITLE for name in dataset.format.split("+"))
    say(f"{dataset.title}: {titles} labels, {len(dataset.classes)} classes")
    rows = [[name, *(split["classes"][name] for split in splits.values())] for name in dataset.classes]
    totals = {"boxes": "all boxes", "images": "images", "background": "images without boxes"}
    if any(split["outlines"] for split in splits.values()):
        totals = {"boxes": "", "outlines": "with outlines"} | totals
    rows += [[title, *(split[field] for split in splits.values())] for field, title in totals.items()]
    show_table(["", *splits], rows)
    if dataset.held_out and "val" in splits:
        say(f"{len(dataset.held_out)} of the training images are held out, to serve for validation.")
    elif "train" in splits and "val" not in splits:
        say("Every image trains: too few can be held out, so the model will have no scores.")

    shown: Counter[str] = Counter()
    for problem in dataset.problems:
        shown[problem.kind] += 1
        if every_problem or shown[problem.kind] <= _SHOWN_OF_A_KIND:
            say(str(problem).removeprefix(".: "))
    summary = ", ".join(f"{count} {kind}" for kind, count in shown.items())
    more = not every_problem and max(shown.values(), default=0) > _SHOWN_OF_A_KIND
    say(f"Problems: {summary or 'none'}.{' `rcnn-serve check` lists them all.' if more else ''}")
