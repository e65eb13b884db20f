"""Running a stored version on labelled images, exactly as the service would."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from model import labels
from model.config import InputSpec
from model.imaging.detections import Detections
from model.inference import masks as masking
from model.inference import single_image
from model.inference.backend import Backend
from model.inference.masks import MaskChoice
from training.console import Bar
from training.datasets.records import Dataset, Sample
from training.evaluation.scores import relabel
from training.inputs.examples import open_picture


def predict(
    backend: Backend,
    spec: InputSpec,
    classes: Sequence[str],
    dataset: Dataset,
    samples: Sequence[Sample],
    title: str,
    masks: bool = False,
) -> list[Detections]:
    """Detections with the dataset's class numbers, from a model that has `classes`."""
    choice = MaskChoice([2 if k is None else 0 for k in labels.match(classes, dataset.classes)]) if masks else None

    run = partial(masking.detect, backend, choices=[choice])

    def one(sample: Sample) -> Detections:
        found = single_image.detect(run, spec, open_picture(dataset.root, sample, spec))
        return relabel(found, classes, dataset.classes)

    results, pool = [], ThreadPoolExecutor(2)  # one reads and decodes while the other computes
    try:
        with Bar(title, len(samples)) as bar:
            for found in pool.map(one, samples):
                results.append(found)
                bar.advance()
    finally:
        pool.shutdown(cancel_futures=True)
    return results
