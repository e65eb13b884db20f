"""Three plain sentences on a model: how good it is, where it fails, and what to label next."""

from collections.abc import Sequence

import numpy as np

from training.datasets.records import Sample
from training.evaluation import object_sizes
from training.evaluation.scores import Scores
from training.evaluation.thresholds import ENOUGH_BOXES

_NAMED = 5  # classes in one sentence
_LEAST_MISTAKES = 5  # of one kind, for advice to rest on
NO_SCORES = [
    "This model has no scores: its photos were too few to hold some out, so every one of them has trained it.",
    "Its threshold is the default one.",
    "To measure it, label some other photos and run “rcnn-serve evaluate” on them.",
]


def on_thresholds(scores: Scores) -> str:
    boxes = sum(score.boxes for score in scores.classes.values())
    if boxes < ENOUGH_BOXES:
        served = max(scores.classes.values(), key=lambda score: score.boxes).threshold
        return f"{boxes} boxes are too few to choose a threshold by, so it is the default, {served}."
    common = f"The threshold with the best F1 over all classes is {scores.threshold:.2f} (F1 {scores.f1:.3f})."
    own = sum(score.threshold != scores.threshold for score in scores.classes.values() if score.boxes)
    return f"{common} The table gives {own} of the classes their own." if own else common


def on_coverage(samples: Sequence[Sample], classes: Sequence[str], which: str) -> list[str]:
    """Which sizes of object the photos lack. `which` says what photos they are."""
    gaps = object_sizes.gaps(samples, classes)
    if not gaps:
        return [f"The {which} photos cover small, medium and large objects."]
    lacks = [
        f"The {which} photos have no {size} {_listed(names, 'or')}."
        if names
        else f"The {which} photos have next to no {size} objects."
        for size, names in gaps.items()
    ]
    return [*lacks, "If you need those, label some: nothing here shows how well they are found."]


def _listed(names: Sequence[str], word: str) -> str:
    quoted = [f"“{name}”" for name in names[:_NAMED]]
    *first, last = [*quoted, f"{len(names) - _NAMED} more"] if len(names) > _NAMED else quoted
    return f"{', '.join(first)} {word} {last}" if first else last


def sentences(scores: Scores, was_short: bool = False) -> list[str]:
    """`was_short` says that the run had far fewer steps than it would have chosen."""
    names, confusion = list(scores.classes), scores.confusion
    objects, detected, right = confusion[:-1].sum(), confusion[:, :-1].sum(), np.trace(confusion[:-1, :-1])
    if not objects:
        return ["The scored images hold no labelled objects.", "So nothing shows where the model fails.", "Label some."]
    quality = f"The model finds {right} of the {objects} labelled objects ({right / objects:.0%})"
    quality += f", and {right / detected:.0%} of what it reports is right." if detected else "."
    longer = "The run was short, so train for longer before you label more."
    if objects < ENOUGH_BOXES:
        advice = f"Label more validation photos, until they hold {ENOUGH_BOXES} objects or more."
        return [quality, f"{objects} objects prove little about it.", longer if was_short else advice]

    mistakes = confusion - np.diag(np.diag(confusion))
    if not mistakes.any():
        return [
            quality,
            "It makes no mistake on these images.",
            "Label photos from other places or times, to test it harder.",
        ]
    labelled, found = np.unravel_index(mistakes.argmax(), mistakes.shape)
    if found == len(names):
        failure, advice = (
            f"missing “{names[labelled]}”",
            f"more photos of “{names[labelled]}”, like the missed ones",
        )
    elif labelled == len(names):
        failure = f"reporting “{names[found]}” where none is labelled"
        advice = f"any “{names[found]}” that lacks its box, and add photos of what is mistaken for one"
    else:
        failure = f"taking “{names[labelled]}” for “{names[found]}”"
        advice = f"more photos of both “{names[labelled]}” and “{names[found]}”"
    where = f"Its commonest mistake is {failure} ({mistakes.max()} of {mistakes.sum()} mistakes)"
    scored = {name: s.ap50 or 0 for name, s in scores.classes.items() if s.boxes >= _LEAST_MISTAKES}
    if silent := [name for name in scores.silent if name in scored]:
        where += f", and it never detects {_listed(silent, 'or')}"
    elif len(scored) > 1:
        where += f", and its weakest class is “{min(scored, key=scored.__getitem__)}”"
    if was_short:
        return [quality, f"{where}.", longer]
    if mistakes.max() < _LEAST_MISTAKES:
        return [quality, f"{where}.", "No mistake is common enough to tell what to label next."]
    small, total = scores.sizes["small"], scores.total
    missed_small, missed = (each.boxes * (1 - (each.recall or 0)) for each in (small, total))
    if found == len(names) and 2 * missed_small > missed and (small.recall or 0) < (total.recall or 0):
        advice += ". Most of the missed objects are small, so also try a larger --image-size, or --tile"
    return [quality, f"{where}.", f"Next, label {advice}."]
