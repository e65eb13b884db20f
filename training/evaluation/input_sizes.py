"""Scoring a model at several sizes of input, to serve it at the smallest that is about as good as any."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from model.config import InputSpec
from model.inference import single_image
from model.inference.backend import Backend
from training.console import say, score_text, show_table
from training.datasets.records import Dataset, Sample
from training.evaluation import stored_version
from training.evaluation.scores import Scores, score
from training.inputs.examples import open_picture

_TOLERANCE = 0.01  # of mAP@[.5:.95]
_TIMED = 3  # images


class InputSize(NamedTuple):
    """How a model does at one size of input."""

    long_side: int
    map50: float | None
    map: float | None
    milliseconds: float  # for an image
    is_served: bool

    @property
    def title(self) -> str:
        return f"{self.long_side} px{' (served)' if self.is_served else ''}"


def around(spec: InputSpec) -> list[InputSpec]:
    """Smallest first. An input that was enlarged for its data is tried at no larger size."""
    factors = (2 / 3, 5 / 6) if spec.long_side > InputSpec.long_side else (3 / 4, 5 / 4)
    others = [spec.with_long_side(32 * round(factor * spec.long_side / 32)) for factor in factors]
    return sorted([spec, *others], key=lambda each: each.long_side)


def choose(
    backend: Backend,
    specs: Sequence[InputSpec],
    classes: Sequence[str],
    dataset: Dataset,
    samples: Sequence[Sample],
    masks: bool = False,
) -> tuple[InputSpec, Scores, list[InputSize]]:
    """The one to serve and its scores. Then how each did, if there was a choice."""
    scores = []
    for spec in specs:
        title = f"Scoring at {spec.long_side} px"
        results = stored_version.predict(backend, spec, classes, dataset, samples, title, masks)
        scores.append(score(samples, results, dataset.classes))
    best = max(each.map or 0 for each in scores)
    chosen = next(number for number, each in enumerate(scores) if (each.map or 0) >= best - _TOLERANCE)
    if len(specs) == 1:
        return specs[0], scores[0], []
    sizes = [
        InputSize(spec.long_side, own.map50, own.map, _milliseconds(backend, spec, dataset, samples), number == chosen)
        for number, (spec, own) in enumerate(zip(specs, scores, strict=True))
    ]
    show_table(*table(sizes))
    say(f"The smallest size within {_TOLERANCE} of the best is served. --image-size chooses another.")
    return specs[chosen], scores[chosen], sizes


def table(sizes: Sequence[InputSize]) -> tuple[list[str], list[list[object]]]:
    rows: list[list[object]] = [
        [size.title, f"{size.milliseconds:.0f}", score_text(size.map50), score_text(size.map)] for size in sizes
    ]
    return ["input size", "ms an image", "mAP@0.5", "mAP@[.5:.95]"], rows


def _milliseconds(backend: Backend, spec: InputSpec, dataset: Dataset, samples: Sequence[Sample]) -> float:
    times = []
    for sample in samples[:_TIMED]:
        picture, began = open_picture(dataset.root, sample, spec), time.perf_counter()
        single_image.detect(backend, spec, picture)
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)
