"""Scoring a stored version, exactly as the service would run it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from model.imaging.detections import Detections
from model.inference import walk
from model.inference.loading import load
from model.store.manifest import Manifest
from training.datasets.records import Dataset, Sample
from training.evaluation.scores import relabel
from training.inputs.examples import open_picture


def predict(
    folder: Path, manifest: Manifest, dataset: Dataset, samples: Sequence[Sample], advance: Callable[[], None]
) -> list[Detections]:
    """Detections with the dataset's class numbers."""
    backend, spec = load(folder, manifest).backend, manifest.config.input
    results = []
    for sample in samples:
        found = walk.detect(backend, spec, open_picture(dataset.root, sample, spec))
        results.append(relabel(found, manifest.classes, dataset.classes))
        advance()
    return results
