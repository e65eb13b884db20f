import av
import numpy as np
import pytest
from PIL import Image

from model.config import InputSpec, Tiling
from rcnn_serve.video.pictures import VideoPicture
from rcnn_serve.video.stills import StillFrames

RANDOM = np.random.default_rng(0)
SCENE = np.asarray(Image.fromarray(RANDOM.integers(40, 200, (18, 32, 3), np.uint8)).resize((640, 360)), np.float32)
NOISE = RANDOM.standard_normal((2, 360, 640, 3), np.float32)


def are_new(*scenes, noise=4, spec=None):
    stills = StillFrames(spec or InputSpec())
    frames = ((scene + noise * NOISE[n % 2]).clip(0, 255).astype(np.uint8) for n, scene in enumerate(scenes))
    return [stills.is_new(VideoPicture(av.VideoFrame.from_ndarray(frame), 1)) for frame in frames]


def with_patch(change, side, x=300):
    scene = SCENE.copy()
    scene[101 : 101 + side, x : x + side] += change
    return scene


@pytest.mark.parametrize("noise", [0, 4, 12])
@pytest.mark.parametrize(
    "later",
    [SCENE, SCENE * 1.15, SCENE - 15, SCENE * (1.1, 1, 0.9), SCENE * np.linspace(0.9, 1.15, 640)[:, None]],
    ids=["the same", "brighter", "darker", "warmer", "a cloud"],
)
def test_noise_and_light_are_nothing_new(later, noise):
    assert are_new(SCENE, later, noise=noise) == [True, False]


@pytest.mark.parametrize(
    "later",
    [with_patch(40, 10), with_patch(12, 60), with_patch((40, -20, 0), 12), np.roll(SCENE, 4, 1), SCENE / 3],
    ids=["small", "faint", "as bright as the ground", "the view moves", "the lights go out"],
)
def test_anything_else_is_new(later):
    assert are_new(SCENE, later) == [True, True]


def test_slow_motion_adds_up():
    assert 2 < sum(are_new(*(with_patch(25, 20, x) for x in range(300, 320)))) < 20


def test_tiles_are_searched_for_smaller_changes():
    coarse, tiled = InputSpec(96, 128), InputSpec(96, 128, tiling=Tiling(1, 16))
    assert [are_new(SCENE, with_patch(40, 6), spec=spec)[1] for spec in (coarse, tiled)] == [False, True]
