import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor

from model.imaging import drawing
from model.imaging.detections import areas, shared_areas
from model.imaging.images import DecodedImage
from model.imaging.placing import Layout

RED, BLUE = drawing.class_colour(0), drawing.class_colour(2)


def drawn(marks, ground="black", size=(640, 480)):
    return np.asarray(drawing.draw(DecodedImage(Image.new("RGB", size, ground), *size, 1), marks))


def has(pixels, colour):
    return (pixels == ImageColor.getrgb(colour)).all(-1)


@given(st.lists(st.tuples(*[st.integers(0, 200)] * 2, *[st.integers(1, 100)] * 2), min_size=1, max_size=30))
def test_no_caption_covers_another_or_most_of_a_box_or_leaves_the_picture(rows):
    boxes = np.array([(x, y, x + width, y + height) for x, y, width, height in rows], float)
    layout = Layout((300, 300), boxes)
    places = np.array([place for box in boxes if (place := layout.place(box, 70, 15)) is not None]).reshape(-1, 4)
    assert (shared_areas(places, places) == np.diag(areas(places))).all()
    assert (shared_areas(places, boxes).sum(0) <= areas(boxes) / 2).all()
    assert ((places >= 0) & (places <= 300)).all()


def test_sixteen_in_a_row_all_get_a_place():
    boxes = np.array([(10 + 38 * n, 200, 50 + 38 * n, 300) for n in range(16)], float)
    layout = Layout((640, 480), boxes)
    assert all(layout.place(box, 90, 18) is not None for box in boxes)


def test_the_last_mark_has_the_best_place_and_the_other_moves():
    best, other = drawing.Mark((100, 100, 300, 300), "best", RED), drawing.Mark((104, 100, 300, 300), "other", BLUE)
    both = drawn([other, best])
    assert (both[:98, :130] == drawn([best])[:98, :130]).all()
    assert has(both[:98, 200:], BLUE).sum() > 300


def test_a_box_shows_on_its_own_colour():
    assert has(drawn([drawing.Mark((100, 100, 300, 300), "", RED)], RED)[200], "white").nonzero()[0].tolist() == [
        99,
        301,
    ]


def test_a_strips_captions_leave_room_for_its_objects():
    pixels = drawn([drawing.Mark((100, 150, 200, 290), "person 0.90", RED)], size=(3840, 300))
    assert 20 < has(pixels[:150], RED).any(1).sum() < 45
