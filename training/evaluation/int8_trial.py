"""Giving a version its int8 graph, and deciding whether it keeps it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import ImageEnhance, ImageOps

from model.config import InputSpec
from model.export.version import Draft
from model.imaging import rendering, views
from model.imaging.detections import Detections, pairwise_iou
from model.imaging.images import DecodedImage
from model.store.manifest import Int8
from training.console import say
from training.datasets.records import Dataset, Sample
from training.evaluation import stored_version
from training.evaluation.scores import Scores, score
from training.inputs.examples import calibration_feeds

_TOLERANCE = 0.01
_LEAST_AGREEMENT = 0.9


def on_labels(
    draft: Draft,
    spec: InputSpec,
    classes: Sequence[str],
    dataset: Dataset,
    samples: Sequence[Sample],
    exact: list[Detections],
) -> tuple[Int8 | None, list[Detections]]:
    """The manifest's record, and the detections on `samples` at the precision that is kept. `exact` are float32's."""
    backend = draft.add_int8(calibration_feeds(dataset.root, dataset.splits.get("train", samples), spec))
    if backend is None:
        return None, exact
    rounded = stored_version.predict(backend, spec, classes, dataset, samples, "Scoring in int8")
    kept, record = judge(*(score(samples, results, dataset.classes) for results in (exact, rounded)))
    say(record.verdict)
    if not kept:
        draft.drop_int8()
    return record, rounded if kept else exact


def judge(exact: Scores, rounded: Scores) -> tuple[bool, Int8]:
    """Whether neither mAP falls by more than the tolerance, and the manifest's record of that."""
    scores = {name: {"map50": s.map50, "map": s.map} for name, s in (("float32", exact), ("int8", rounded))}
    before, after = ([value or 0 for value in each.values()] for each in scores.values())
    kept = all(old - new <= _TOLERANCE for old, new in zip(before, after, strict=True))
    verdict = (
        f"int8 is {'kept' if kept else f'left out, as it loses more than {_TOLERANCE:g}'}: mAP@0.5 and mAP@[.5:.95] "
        f"are {after[0]:.3f} and {after[1]:.3f}, against {before[0]:.3f} and {before[1]:.3f} in float32."
    )
    return kept, Int8(verdict=verdict, scores=scores)


def on_one_image(draft: Draft, spec: InputSpec, image: DecodedImage, threshold: float) -> Int8 | None:
    """Without data: calibrate on variations of the self-test image. Float32's detections must recur on others."""
    feeds = []
    for number in range(16):
        cropped = ImageOps.crop(image.pixels, number * min(image.pixels.size) // 100)
        shown = ImageEnhance.Contrast(cropped).enhance(1 + 0.15 * (number % 3))
        varied = replace(image, pixels=shown, width=shown.width, height=shown.height)
        view = views.plan(spec, shown.width, shown.height)[0]
        feeds.append((rendering.render(varied, view, flip=number % 4 >= 2)[None], [view.size]))
    rounded, exact = draft.add_int8(feeds[::2]), draft.float32()
    if rounded is None or exact is None:
        return None
    recurs = []
    for feed in feeds[1::2]:
        theirs, ours = exact(*feed)[0], rounded(*feed)[0]
        theirs = theirs.select(theirs.scores >= min(threshold, theirs.scores.max(initial=0)))
        alike = (theirs.classes[:, None] == ours.classes) & (np.abs(theirs.scores[:, None] - ours.scores) <= 0.2)
        recurs += (alike & (pairwise_iou(theirs.boxes, ours.boxes) >= 0.7)).any(1).tolist()
    kept = bool(recurs) and np.mean(recurs) >= _LEAST_AGREEMENT
    if not kept:
        draft.drop_int8()
    verdict = (
        f"int8 is {'kept' if kept else 'left out'}, but was not scored on labels: {sum(recurs)} of float32's "
        f"{len(recurs)} detections recur on variations of the self-test image. Pass --data to measure its mAP."
    )
    say(verdict)
    return Int8(verdict=verdict)
