"""The probe, fitted on the means of boxes and then run on whole maps."""

import numpy as np
import pytest
import tensorflow as tf

from model.config import HeadConfig
from model.network import probe, scoring
from model.network.box_head import HeadOutput
from model.network.maps import MapSpec
from model.ops.box_means import box_means
from training.methods.transfer import probing

BOX = tf.constant([[[16.0, 16, 80, 80]]])
UNSURE = [0.3, 0.3, 0.2]


def maps(index, seed):
    """A telling map, where one channel marks the class in the middle of the box, and a map of noise."""
    telling, noise = np.random.default_rng(seed).normal(size=(2, 1, 6, 6, 8)).astype(np.float32)
    telling[0, 2:4, 2:4, index] += 4
    return [telling, noise]


def fitted(classes, shown=None, exempt=()):
    """Photo n holds one box, labelled `classes[n]`, that looks like `shown[n]`."""
    photos = [maps(index, seed) for seed, index in enumerate(shown or classes)]
    means = [
        [np.concatenate([box_means(photo[level], part)[0] for photo in photos]) for part in probe.parts(BOX)]
        for level in (0, 1)
    ]
    specs = {"telling": MapSpec(8, 16), "noise": MapSpec(8, 16)}
    layer = probe.Probe(specs, 3)
    layer.load(probing.fit(means, np.array(classes), np.arange(len(classes)), 3, exempt))

    def rescore(index, scores):
        head = HeadOutput(tf.math.log([[[1 - sum(scores), *scores]]]), None)
        opinions = scoring.Opinions([head], layer(dict(zip(specs, maps(index, 1000), strict=True)), BOX))
        return scoring.class_scores(opinions, HeadConfig()).numpy()[0, 0]

    return rescore


def test_it_decides_what_the_head_is_unsure_of_and_keeps_the_sum():
    rescore = fitted([0, 1, 2] * 20)
    for index in range(3):
        assert rescore(index, UNSURE)[index] > 0.65
        assert rescore(index, UNSURE).sum() == pytest.approx(sum(UNSURE))


def test_maps_that_tell_nothing_leave_the_head_its_choice():
    rescore = fitted([0, 1, 2] * 20, shown=[7] * 60)
    assert [rescore(7, np.roll([0.8, 0.05, 0.05], index).tolist()).argmax() for index in range(3)] == [0, 1, 2]


def test_a_class_that_is_exempt_or_has_too_few_photos_keeps_its_score():
    assert fitted([0, 1, 2] * 20, exempt=[2])(0, UNSURE)[2] == pytest.approx(UNSURE[2])
    assert fitted([0, 1] * 20 + [2, 2])(0, UNSURE)[2] == pytest.approx(UNSURE[2])
    assert fitted([0] * 20 + [1, 2])(0, UNSURE) == pytest.approx(UNSURE)


def test_fewer_boxes_than_channels_are_enough():
    assert [fitted([0, 1] * 3)(index, [0.4, 0.4, 0.1]).argmax() for index in (0, 1)] == [0, 1]
