import numpy as np
import pytest

from model.imaging.detections import Detections
from training.curation.edits import (
    Boxes,
    Edits,
    best_threshold,
    by_worth,
    edits,
    one_for_each_object,
    untried_threshold,
)


def boxes(*rows):
    """Of (class, xmin, xmax), all 10 high."""
    return Boxes(np.array([[a, 0, b, 10] for _, a, b in rows], float).reshape(-1, 4), np.array([r[0] for r in rows]))


def detections(*rows):
    """Of (class, xmin, xmax, score)."""
    found = boxes(*(row[:3] for row in rows))
    return Detections(found.boxes, np.array([row[3] for row in rows]), found.classes)


@pytest.mark.parametrize(
    ("suggested", "expected", "actions"),
    [
        ([], Edits(0, 1, 0, 0, 0), 1),
        ([(0, 0, 6)], Edits(1, 0, 0, 0, 0), 0),
        ([(0, 0, 5.9)], Edits(0, 0, 1, 0, 0), 1),
        ([(1, 0, 10)], Edits(0, 0, 0, 1, 0), 1),
        ([(1, 0, 5)], Edits(0, 0, 1, 1, 0), 2),
        ([(0, 9, 20)], Edits(0, 1, 0, 0, 1), 2),
        ([(1, 0, 10), (0, 0, 7)], Edits(1, 0, 0, 0, 1), 1),
    ],
)
def test_each_correction_is_one_action(suggested, expected, actions):
    found = edits(boxes(*suggested), boxes((0, 0, 10)))
    assert (found, found.actions) == (expected, actions)


def test_the_threshold_moves_to_where_suggestions_were_right():
    found = detections((0, 0, 10, 0.7), (0, 20, 30, 0.44), (0, 40, 50, 0.16))
    assert best_threshold([(found, boxes((0, 0, 10)))] * 5) == pytest.approx(0.55)
    assert 0.7 <= best_threshold([(found, boxes())] * 5) < 0.75
    assert best_threshold([(found, boxes((0, 0, 10), (0, 20, 30), (0, 40, 50)))] * 5) <= 0.16


@pytest.mark.parametrize(
    ("scores", "shown"), [([0.9, 0.6, 0.5, 0.35], 2), ([0.3, 0.28, 0.2], 2), ([0.05, 0.04], 0), ([], 0)]
)
def test_an_untried_model_shows_what_it_is_sure_of_or_else_its_best_guesses(scores, shown):
    found = detections(*[(0, 0, 10, score) for score in scores])
    assert (found.scores >= untried_threshold(found)).sum() == shown


def test_a_box_that_was_dropped_drops_no_other():
    found = detections((0, 0, 10, 0.9), (1, 3, 13, 0.8), (0, 6, 16, 0.7))
    assert one_for_each_object(found).scores.tolist() == [0.9, 0.7]


def test_a_box_whose_class_alone_is_in_doubt_is_worth_more_than_its_score():
    found = by_worth(detections((0, 20, 30, 0.5), (0, 0, 10, 0.4), (1, 0, 10, 0.3), (1, 1, 10, 0.2), (2, 0, 9, 0.1)))
    assert (found.boxes[:, 0].tolist(), found.scores.tolist()) == ([0, 20], pytest.approx([0.6, 0.5]))
    assert not len(by_worth(found.select(slice(0))).boxes)
