import numpy as np
import pytest
import safetensors.numpy

from training.methods.transfer import everyday
from training.methods.transfer.everyday import Everyday

SPREAD = np.geomspace(5, 0.5, 40)


def things(count, seed, offset=0.0):
    return np.random.default_rng(seed).normal(size=(count, 40)) * SPREAD + offset


def passing(offset, photos=30, exempt=()):
    """The shares that pass of a class's unseen boxes, and of everyday ones."""
    boxes = things(60, 1, offset), np.zeros(60, int), np.arange(60) % photos
    kernel, bias = everyday.fit(Everyday.of(things(4000, 0)), *boxes, 1, exempt, np.zeros(60, bool)).values()
    return [np.mean(vectors @ kernel + bias > 0) for vectors in (things(500, 2, offset), things(2000, 3))]


def test_everyday_things_are_held_back_and_the_class_is_not():
    own, others = passing(offset=2.5)
    assert own > 0.99
    assert others < 0.001


def test_a_few_zoomed_boxes_that_look_like_anything_do_not_let_everyday_things_pass():
    vectors, zoomed = np.concatenate([things(194, 1, 2.5), things(6, 4)]), np.arange(200) >= 50
    boxes = Everyday.of(things(4000, 0)), vectors, np.zeros(200, int), np.arange(200) % 30, 1, ()
    fits = (everyday.fit(*boxes, which).values() for which in (zoomed, np.zeros(200, bool)))
    marked, unmarked = (np.mean(things(2000, 3) @ kernel + bias > 0) for kernel, bias in fits)
    assert marked < 0.001 and unmarked > 0.5


def test_a_class_that_looks_like_everyday_things_is_not_hidden():
    assert passing(offset=0.05)[0] > 0.98


@pytest.mark.parametrize("reason", [{"photos": 2}, {"exempt": [0]}])
def test_a_class_with_too_few_photos_or_a_known_name_always_passes(reason):
    assert passing(offset=2.5, **reason) == [1, 1]


def test_the_statistics_survive_their_file(tmp_path):
    safetensors.numpy.save_file(Everyday.of(things(4000, 0)).tensors("res5"), tmp_path / "everyday")
    direction = Everyday.read(tmp_path / "everyday", "res5").towards(things(1, 5, 3.0))[0]
    assert np.std(things(4000, 6) @ direction) == pytest.approx(1, abs=0.25)
