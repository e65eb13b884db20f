import numpy as np
import pytest

from tests.support.samples import found, grid, sample
from training.evaluation.scores import score
from training.reporting.verdict import on_coverage, sentences

CONFUSED = [[12, 6, 2], [0, 20, 0], [2, 0, 0]]
SMALL, MEDIUM, LARGE = (0, 0, 20, 20), (0, 0, 50, 50), (0, 0, 200, 200)


def scores_of(confusion, names=("cat", "dog"), missed=LARGE):
    """An image for each count of [labelled class, detected class], with the background last."""
    samples, results, none = [], [], len(names)
    for (labelled, detected), count in np.ndenumerate(confusion):
        box = missed if detected == none else LARGE
        samples += [sample([]) if labelled == none else sample([box], [labelled])] * count
        results += [found([], []) if detected == none else found([box], [0.9], [detected])] * count
    return score(samples, results, names)


def test_how_good_where_it_fails_and_what_to_label():
    assert sentences(scores_of(CONFUSED)) == [
        "The model finds 32 of the 40 labelled objects (80%), and 80% of what it reports is right.",
        "Its commonest mistake is taking “cat” for “dog” (6 of 10 mistakes), and its weakest class is “cat”.",
        "Next, label more photos of both “cat” and “dog”.",
    ]


@pytest.mark.parametrize(
    ("confusion", "words"),
    [
        ([[0, 0, 0], [0, 0, 40], [0, 0, 0]], "missing “dog” (40 of 40 mistakes), and it never detects “dog”"),
        ([[30, 0, 0], [0, 0, 0], [0, 2, 0]], "reporting “dog” where none is labelled"),
        ([[15, 0, 0], [0, 15, 0], [0, 0, 0]], "no mistake"),
        ([[0, 0, 0], [0, 0, 0], [3, 0, 0]], "nothing shows"),
        ([[1, 7, 0], [0, 0, 0], [0, 0, 0]], "8 objects prove little"),
    ],
)
def test_each_kind_of_failure(confusion, words):
    assert words in sentences(scores_of(confusion))[1]


def test_advice_rests_on_enough_mistakes_and_a_whole_run():
    assert "No mistake is common enough" in sentences(scores_of([[19, 1, 0], [0, 20, 0], [0, 0, 0]]))[2]
    assert "train for longer" in sentences(scores_of(CONFUSED), was_short=True)[2]


@pytest.mark.parametrize("missed", [LARGE, SMALL])
def test_advice_follows_the_mistakes_and_not_a_rare_class_that_is_never_detected(missed):
    _, where, advice = sentences(scores_of([[40, 0, 30], [0, 0, 1], [0, 0, 0]], ["person", "toaster"], missed))
    assert advice.startswith("Next, label more photos of “person”")
    assert ("toaster" in where + advice, "--image-size" in advice) == (False, missed == SMALL)


def test_the_sizes_that_the_data_lacks_are_named_for_all_classes_or_for_some():
    people, helmets = sample([LARGE] * 10), sample(grid(10, 50, 60, 5), [1] * 10)
    assert on_coverage([people, helmets], ["person", "helmet"], "training")[:3] == [
        "The training photos have next to no small objects.",
        "The training photos have no medium “person”.",
        "The training photos have no large “helmet”.",
    ]
    assert on_coverage([sample([SMALL, MEDIUM, LARGE] * 5)], ["person"], "scored") == [
        "The scored photos cover small, medium and large objects."
    ]
