"""Whether a dataset's objects are like those that the default model knows, under whatever names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from model.config import InputSpec
from model.imaging import rendering
from model.imaging.detections import pairwise_iou
from model.inference.backend import Backend
from training.datasets.records import Sample
from training.inputs.examples import all_views, open_picture

FAMILIAR = 0.3  # from this share up, the encoder is kept
_IMAGES = 8


def share_found(backend: Backend, threshold: float, root: Path, samples: Sequence[Sample], spec: InputSpec) -> float:
    """The share of an image's objects that are detected as anything, averaged over a few images."""
    shares = []
    for sample in sorted((s for s in samples if len(s.boxes)), key=lambda s: s.digest)[:_IMAGES]:
        example = max(all_views(sample, spec), key=lambda each: (each.targets()[1] > 0).sum())
        boxes, labels = example.targets()
        if (labels > 0).any():
            pixels = rendering.render(open_picture(root, sample, spec), example.view)
            (found,) = backend(pixels[None], [example.view.size])
            overlaps = pairwise_iou(boxes[labels > 0], found.boxes[found.scores >= threshold])
            shares.append((overlaps >= 0.5).any(1).mean())
    return float(np.mean(shares)) if shares else 1.0
