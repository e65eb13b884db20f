"""Running weights in training on the validation split."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from model.config import DetectorConfig
from model.imaging import merging, rendering
from model.imaging.detections import Detections, unbatch
from model.network.detector import Detector
from training.datasets.records import Sample
from training.inputs.examples import all_views, open_picture
from training.inputs.features import FeatureCache


class Validator:
    """Holds a float32 detector of its own, so that scoring the averaged weights never disturbs the trained ones."""

    def __init__(self, detector: Detector, data: Path, samples: Sequence[Sample], cache: FeatureCache | None) -> None:
        self.detector, self.data, self.samples, self._cache = detector, data, samples, cache
        self._config: DetectorConfig = detector.config
        self._detect = tf.function(detector.detect if cache else detector.call, autograph=False, reduce_retracing=True)

    def predict(self, weights: Mapping[str, np.ndarray]) -> list[Detections]:
        self.detector.load(weights, partial=True)
        return [self._one(sample) for sample in self.samples]

    def _one(self, sample: Sample) -> Detections:
        spec = self._config.input
        examples = all_views(sample, spec)
        if self._cache:
            inputs = ([tf.constant(level[None]) for level in self._cache.get(e)] for e in examples)
        else:
            picture = open_picture(self.data, sample, spec)
            inputs = (tf.constant(rendering.render(picture, e.view)[None]) for e in examples)
        results = []
        for example, tensors in zip(examples, inputs, strict=True):
            outputs = self._detect(tensors, tf.constant([example.view.size]))
            results += unbatch({name: value.numpy() for name, value in outputs.items()})
        return merging.merge(spec, [example.view for example in examples], results)
