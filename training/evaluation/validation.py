"""Running weights in training on the validation split."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from model.config import InputSpec, Shape
from model.imaging import merging
from model.imaging.detections import Detections, unbatch
from model.inference import single_image
from model.network.detector import Detector
from training.datasets.records import Dataset, Sample
from training.evaluation.scores import Scores, relabel, score
from training.inputs.examples import all_views, open_picture
from training.inputs.features import Features


class Runner:
    """Detects with the weights that a detector holds, in pixels or else in cached maps. Threads may share it."""

    def __init__(self, detector: Detector, is_cached: bool) -> None:
        if is_cached:  # traced once, for maps of any size
            specs = detector.backbone.specs
            maps = {name: tf.TensorSpec([1, None, None, spec.channels]) for name, spec in specs.items()}
            self._run = tf.function(detector.detect, [maps, tf.TensorSpec([1, 2], tf.int32)], autograph=False)
        else:
            self._run = tf.function(detector.call, autograph=False, reduce_retracing=True)
        self._running = threading.Lock()  # calls of one function at once collide in its temporary variables

    def __call__(self, inputs: object, sizes: Sequence[Shape]) -> list[Detections]:
        with self._running:
            outputs = self._run(tf.nest.map_structure(tf.constant, inputs), tf.constant(sizes))
        return unbatch({name: value.numpy() for name, value in outputs.items()})

    def in_maps(self, sample: Sample, spec: InputSpec, features: Features) -> Detections:
        examples, found = all_views(sample, spec), []
        for example in examples:
            found += self({name: level[None] for name, level in features.of_view(example).items()}, [example.view.size])
        return merging.merge(spec, [example.view for example in examples], found)


class Validator:
    """Has a float32 detector to itself, which holds `tensors`, so that scoring never disturbs what trains."""

    def __init__(
        self,
        detector: Detector,
        tensors: Mapping[str, np.ndarray],
        classes: Sequence[str],
        dataset: Dataset,
        samples: Sequence[Sample],
        features: Features,
    ) -> None:
        self.detector, self.dataset, self.samples = detector, dataset, samples
        self._loaded, self._classes, self._features = tensors, classes, features
        self._runner = Runner(detector, features.is_cached)
        self._found: list[Detections] | None = None

    def predict(self, tensors: Mapping[str, np.ndarray]) -> list[Detections]:
        """With the dataset's class numbers."""
        changed = {name: value for name, value in tensors.items() if value is not self._loaded[name]}
        if changed or self._found is None:
            self.detector.load(changed, partial=True)
            with ThreadPoolExecutor(2) as pool:  # one reads and decodes while the other computes
                found = pool.map(self._one, self.samples)
                self._found = [relabel(each, self._classes, self.dataset.classes) for each in found]
            self._loaded = tensors
        return self._found

    def score(self, tensors: Mapping[str, np.ndarray]) -> Scores:
        return score(self.samples, self.predict(tensors), self.dataset.classes)

    def _one(self, sample: Sample) -> Detections:
        spec = self.detector.config.input
        if self._features.is_cached:
            return self._runner.in_maps(sample, spec, self._features)
        return single_image.detect(self._runner, spec, open_picture(self.dataset.root, sample, spec))
