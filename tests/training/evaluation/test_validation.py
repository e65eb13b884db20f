from types import SimpleNamespace

import tensorflow as tf

from tests.support import runs, tiny
from tests.support.overlap import Overlap
from training.datasets.load import load
from training.evaluation.validation import Validator


def test_the_detector_runs_one_image_at_a_time(tmp_path):
    overlap = Overlap()

    def call(pixels, sizes):
        tf.numpy_function(overlap.work, [], [])
        classes, count = tf.zeros([1, 1], tf.int32), tf.ones([1], tf.int32)
        return {"boxes": tf.ones([1, 1, 4]), "scores": tf.ones([1, 1]), "classes": classes, "count": count}

    dataset = load(runs.patches(tmp_path / "data", val=4))
    detector = SimpleNamespace(call=call, config=tiny.CONFIG, load=lambda *_, **__: None)
    Validator(detector, {}, dataset.classes, dataset, dataset.splits["val"], SimpleNamespace(is_cached=False)).predict(
        {}
    )
    assert overlap.callers == [1] * len(dataset.splits["val"]) != []
