import io
import pickle

import numpy as np
import pytest
from PIL import Image

from model.imaging.images import ImageError
from model.imaging.inputs import Input
from tests.support.pictures import PNG, encode, picture


def pixels_of(image):
    return np.asarray(Input.of(image, "image").open().pixels)


def test_an_array_with_one_channel_is_grey():
    assert pixels_of(np.uint8([[[3], [200]]])).tolist() == [[[3, 3, 3], [200, 200, 200]]]


def test_a_fourth_channel_is_alpha_only_if_some_pixel_is_opaque():
    assert pixels_of(np.uint8([[[1, 2, 3, 0], [4, 5, 6, 0]]])).tolist() == [[[1, 2, 3], [4, 5, 6]]]
    assert pixels_of(np.uint8([[[1, 2, 3, 0], [4, 5, 6, 255]]])).tolist() == [[[255, 255, 255], [4, 5, 6]]]


def test_what_is_no_image_is_named():
    (closed := Image.open(io.BytesIO(PNG))).close()
    cut = Image.open(io.BytesIO(PNG[: len(PNG) // 2]))
    for given, cause in ((None, "None"), (3.5, "a float"), (cut, "truncated"), (closed, "truncated or damaged")):
        with pytest.raises(ImageError, match=f"^image is {cause}"):
            Input.of(given, "image")


def test_a_file_is_the_one_that_was_first_read(tmp_path, monkeypatch):
    (path := tmp_path / "a.png").write_bytes(PNG)
    monkeypatch.chdir(tmp_path)
    (image := Input.of("a.png", "")).open()
    monkeypatch.chdir("..")
    assert image.read() == PNG
    path.write_bytes(encode(picture(blue=(1, 1, 9, 9)), "PNG"))
    for copy in (image, pickle.loads(pickle.dumps(image))):
        with pytest.raises(ImageError, match="has changed"):
            copy.open()
