from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.support.samples import found, sample
from training.methods import orientation
from training.methods.survey import conclude

MODEL = SimpleNamespace(classes=["person", "dog", "horse"])
BOX, ELSEWHERE, TINY = (10, 10, 110, 110), (200, 10, 300, 110), (200, 200, 210, 210)


def surveyed(name, *detections):
    """Of six photos with one object, in each of which the model finds these (box, class)."""
    boxes, classes = zip(*detections, strict=True)
    return conclude([sample([BOX], [0])] * 6, [found(boxes, [0.9] * len(boxes), classes)] * 6, [name], MODEL)


def test_a_class_is_known_if_the_model_finds_it_by_its_name():
    assert surveyed("Person", (BOX, 0), (TINY, 0)).known == {"Person": True}
    assert surveyed("person", (BOX, 0), (ELSEWHERE, 0)).known == {"person": False}  # only some people are labelled
    heads = surveyed("person", (ELSEWHERE, 0))  # the name means something else here
    assert (heads.known, heads.familiar, heads.foreign) == ({}, False, True)


def test_a_class_that_it_knows_by_another_name_is_none_of_the_others():
    pony = surveyed("pony", (BOX, 2))
    assert (pony.known, pony.rivals, pony.familiar, pony.foreign) == ({}, {"pony": ["person", "dog"]}, True, False)


def test_one_class_of_several_that_it_takes_for_something_by_chance_does_not_make_the_data_familiar():
    samples, nothing = [sample([BOX], [index]) for index in (0, 0, 1, 1, 2, 2)], found([ELSEWHERE], [0.9], [0])
    cards = conclude(samples, [found([BOX], [0.9], [1])] * 2 + [nothing] * 4, ["ace", "king", "ten"], MODEL)
    assert (cards.familiar, cards.foreign, cards.rivals) == (False, False, {})


ARROW = np.array([(-1, -0.25), (0, -0.25), (0, -0.8), (1, 0), (0, 0.8), (0, 0.25), (-1, 0.25)])
RIGHT, LEFT, DOWN, UP = ARROW, ARROW * [-1, 1], ARROW[:, ::-1], -ARROW[:, ::-1]
DISC = np.stack([f(np.linspace(0, 2 * np.pi, 30)) for f in (np.cos, np.sin)], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shapes", "safe"), [((RIGHT, LEFT), (False, False)), ((UP, DOWN), (True, False)), ((UP, DISC), (True, True))]
)
def test_views_are_mirrored_and_turned_only_if_no_class_becomes_another(shapes, safe, tmp_path, trunk_file):
    random, samples = np.random.default_rng(0), []
    for number in range(12):
        picture = Image.fromarray(random.integers(0, 90, (120, 160, 3), np.uint8))
        points = shapes[number % 2] * random.uniform(25, 45) + random.uniform(50, 70, 2)
        ImageDraw.Draw(picture).polygon(points.ravel().tolist(), tuple(random.integers(130, 256, 3).tolist()))
        picture.save(tmp_path / f"{number}.png")
        samples.append(sample([(*points.min(0), *points.max(0))], [number % 2], size=(160, 120), name=f"{number}.png"))
    assert orientation.keeps_classes(tmp_path, samples) == safe
