import numpy as np
import pytest
from PIL import Image

from model.imaging.blurring import blurred
from tests.support.samples import found

NOISE = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)


@pytest.mark.parametrize("box", [(50, 40, 250, 160), (0, 0, 300, 200), (10, 10, 16, 16), (290, 20, 300, 180)])
def test_no_detail_is_left_in_a_box(box):
    original = Image.fromarray(NOISE)
    inside = np.asarray(blurred(original, found([box], [1])).crop(box))
    assert np.abs(np.diff(inside.astype(int), axis=1)).mean() < 3
    assert (np.asarray(original) == NOISE).all()


def test_a_pattern_of_the_size_of_eyes_and_a_mouth_is_gone():
    squares = np.kron(np.indices((10, 10)).sum(0) % 2 * 255, np.ones((20, 20))).astype(np.uint8)
    assert np.asarray(blurred(Image.fromarray(squares).convert("RGB"), found([(0, 0, 200, 200)], [1]))).std() < 10


def test_a_mask_is_blurred_with_its_holes_its_doubtful_parts_and_a_margin_but_not_the_rest_of_its_box():
    grid, masks = np.zeros((20, 20), np.uint8), np.full(1, None)
    grid[:, :10], grid[6:14, 2:8], masks[0] = 255, 0, grid
    grid[:5, :10] = 60
    image = blurred(Image.fromarray(NOISE), found([(100, 50, 200, 150)], [1])._replace(masks=masks))
    changed = (np.asarray(image) != NOISE).any(-1)
    assert changed[48:152, 98:152].all()
    assert not changed[:, 158:].any()
