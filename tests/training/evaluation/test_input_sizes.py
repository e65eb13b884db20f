import numpy as np
import pytest

from model.config import InputSpec
from tests.support.pictures import encode, picture
from tests.support.samples import found, sample
from training.datasets.records import Dataset
from training.evaluation import input_sizes


def test_the_sizes_lie_around_a_usual_input_and_below_an_enlarged_one():
    tried = [[each.long_side for each in input_sizes.around(InputSpec().with_long_side(side))] for side in (512, 768)]
    assert tried == [[384, 512, 640], [512, 640, 768]]


@pytest.mark.parametrize(("needs", "served"), [(0, 384), (512, 512), (640, 640)])
def test_the_smallest_that_is_as_good_as_the_best_is_served(needs, served, tmp_path):
    def backend(pixels, sizes):
        ((height, width),) = sizes
        return [found([np.array([0, 0, width, height]) / (2 if width >= needs else 9)], [0.9], [0])]

    (tmp_path / "a.png").write_bytes(encode(picture()))
    samples = [sample([(0, 0, 64, 48)], size=(128, 96), name="a.png")]
    dataset = Dataset(tmp_path, "voc", ["thing"], {"val": samples}, [])
    spec, scores, sizes = input_sizes.choose(backend, input_sizes.around(InputSpec()), ["thing"], dataset, samples)
    assert (spec.long_side, scores.map) == (served, pytest.approx(1))
    assert [size.long_side for size in sizes if size.is_served] == [served]
