from types import SimpleNamespace

import numpy as np
import pytest

from training.reporting.verdict import sentences

SCORES = SimpleNamespace(classes=["cat", "dog"], silent=[])


def test_how_good_where_it_fails_and_what_to_label():
    assert sentences(SCORES, np.array([[6, 3, 1], [0, 10, 0], [1, 0, 0]])) == [
        "The model finds 16 of the 20 labelled objects (80%), and 80% of what it reports is right.",
        "Its commonest mistake is taking “cat” for “dog” (3 of 5 mistakes).",
        "Next, label more photos of both “cat” and “dog”.",
    ]


@pytest.mark.parametrize(
    ("confusion", "words"),
    [
        ([[0, 0, 0], [0, 0, 4], [0, 0, 0]], "missing “dog”"),
        ([[1, 0, 0], [0, 0, 0], [0, 2, 0]], "reporting “dog” where none is labelled"),
        ([[1, 0, 0], [0, 1, 0], [0, 0, 0]], "no mistake"),
        ([[0, 0, 0], [0, 0, 0], [3, 0, 0]], "nothing shows"),
    ],
)
def test_each_kind_of_failure(confusion, words):
    assert words in sentences(SCORES, np.array(confusion))[1]
