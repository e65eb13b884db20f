import numpy as np

from training.curation.variety import Glimpse, Variety

KINDS = np.eye(8)


def glimpse(kinds, layout):
    return Glimpse.of(KINDS[kinds], np.ones(len(kinds)), layout, (128 + 100 * np.tanh(layout)).astype(np.uint8))


def variety(**photos):
    """Each photo has objects of these kinds. Names with the same first letter are near-duplicates."""
    made = Variety()
    for name, kinds in photos.items():
        layout = np.random.default_rng(ord(name[0])).normal(size=(4, 16))
        made.glimpses[name] = glimpse(kinds, layout)
    return made


def test_the_fullest_photo_comes_first_and_then_what_it_lacks():
    photos = variety(a=[0], b=[0, 0, 0], c=[0], d=[1, 1])
    assert list(photos.order([], "abcd")) == ["b", "d", "a", "c"]
    assert next(photos.order(["b"], "abcd")) == "d"


def test_near_duplicates_of_chosen_and_of_labelled_photos_are_left_out():
    photos = variety(a1=[0, 1], a2=[0, 1], b1=[2], b2=[2], c=[0])
    assert list(photos.order(["b1"], photos.glimpses)) == ["a1", "c"]


def test_among_equals_the_one_that_the_model_is_unsure_of_wins():
    assert next(variety(a=[0], b=[0]).order([], "ab", {"a": 0.1, "b": 0.9})) == "b"


def test_a_new_object_before_a_fixed_camera_is_no_near_duplicate_but_a_slight_shift_is():
    random, photos = np.random.default_rng(0), Variety()
    scene, noise = random.normal(size=(2, 49, 64))
    layouts = {
        "scene": scene,
        "shifted": scene + 0.35 * noise,
        "object": scene + 0.45 * noise * (np.arange(49) == 9)[:, None],
    }
    photos.glimpses |= {name: glimpse([0], layout) for name, layout in layouts.items()}
    assert list(photos.order(["scene"], layouts)) == ["object"]
