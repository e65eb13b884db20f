import numpy as np
import pytest

from tests.support.samples import found, grid, sample
from training.datasets.records import Kind
from training.evaluation.mistakes import confusion, judge
from training.evaluation.scores import relabel, score

A, B, C = (0, 0, 10, 10), (20, 0, 30, 10), (100, 100, 200, 200)


def test_average_precision_and_the_best_threshold_by_hand():
    scores = score([sample([A, B])], [found([A, C, B, C], [0.9, 0.8, 0.7, 0.1])], ["cat", "dog"])
    assert scores.map50 == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert (scores.threshold, scores.f1) == pytest.approx((0.4, 0.8))
    assert scores.classes["dog"].ap50 is None


def test_a_threshold_keeps_or_drops_equal_scores_together():
    scores = score([sample([A, B])], [found([A, B, C], [0.9] * 3)], ["cat"])
    assert (scores.f1, scores.total.recall) == (0.8, 1)


def test_no_threshold_lets_second_guesses_through():
    scores = score([sample([A, B])], [found([A, B], [0.14, 0.09])], ["cat"])
    assert scores.threshold == pytest.approx(0.12)


def test_a_class_that_cannot_be_scored_is_shown_as_such(capsys):
    score([sample([A])], [found([C], [0.9], [1])], ["cat", "dog", "yeti"]).show()
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["cat", "1", "0.000", "0.000", "0.350", "n/a", "0.000"] in rows
    assert ["dog", "0", "n/a", "n/a", "0.350", "0.000", "n/a"] in rows
    assert not any("yeti" in row for row in rows)


@pytest.mark.parametrize("extra", [[], [B, (110, 110, 130, 130), (150, 150, 170, 170)]], ids=["missed", "found"])
def test_difficult_objects_and_crowds_are_neither_rewarded_nor_punished(extra):
    labelled = sample([A, B, C], kinds=[Kind.OBJECT, Kind.DIFFICULT, Kind.CROWD])
    results = found([*extra, A], [0.9] * len(extra) + [0.5])
    assert score([labelled], [results], ["cat"]).map == pytest.approx(1)
    assert judge(labelled, results, 0.1).errors == 0


def test_300_objects_in_one_image_can_all_score():
    boxes = grid(300, 20, 30, 20)
    assert score([sample(boxes)], [found(boxes, [0.9] * 300)], ["cell"]).map50 == pytest.approx(1)


def test_the_confusion_matrix_has_mix_ups_misses_and_false_alarms():
    verdict = judge(sample([A, B]), found([A, C], [0.9, 0.9], [1, 1]), 0.5)
    assert confusion([verdict], 2).tolist() == [[0, 1, 1], [0, 0, 0], [0, 1, 0]]


def test_classes_are_matched_by_name():
    assert relabel(found([A, B, C], [1, 1, 1], [0, 1, 2]), ["x", "dog", "cat"], ["cat", "dog"]).classes.tolist() == [
        1,
        0,
    ]


def test_cocos_and_vocs_spellings_match_unless_both_are_in_use():
    def numbers(theirs, ours):
        return relabel(found([A, B], [1, 1], [0, 1]), theirs, ours).classes.tolist()

    assert numbers(["sofa", "tv"], ["tvmonitor", "couch"]) == [1, 0]
    assert numbers(["sofa", "couch"], ["x", "couch"]) == [1]


@pytest.mark.parametrize("zoom", [1, 5])
def test_scores_by_size_follow_an_objects_share_of_the_photo(zoom):
    medium, false = (300, 300, 350, 350), (400, 0, 410, 10)
    labelled = sample(np.multiply([A, B, medium, C], zoom), size=(640 * zoom, 480 * zoom))
    sizes = score([labelled], [found(np.multiply([A, false, C], zoom), [0.8, 0.9, 0.7])], ["cat"]).sizes
    assert {size: (s.boxes, s.recall, s.precision) for size, s in sizes.items()} == {
        "small": (2, 0.5, 0.5),
        "medium": (1, 0, None),
        "large": (1, 1, 1),
    }
    assert sizes["small"].ap50 == pytest.approx(51 * 0.5 / 101)


def timid(count):
    """Two classes with `count` objects each. The second is found with low scores, among false alarms of the first."""
    boxes = grid(6 * count, 10, 20, 12)
    labelled = sample(boxes[: 2 * count], [0] * count + [1] * count)
    confidences, classes = (
        np.repeat([0.9, 0.2, 0.4], [count, count, 4 * count]),
        np.repeat([0, 1, 0], [count, count, 4 * count]),
    )
    return score([labelled], [found(boxes, confidences, classes.tolist())], ["bold", "timid"])


def test_a_class_with_enough_boxes_gets_its_own_threshold():
    bold, other = timid(10).classes.values()
    assert [(s.threshold, s.precision, s.recall) for s in (bold, other)] == [(0.65, 1, 1), (0.15, 1, 1)]


def test_a_silent_class_is_named(capsys):
    scores = timid(9)
    scores.show()
    assert (scores.silent, scores.classes["timid"].recall) == (["timid"], 0)
    assert "Never detected at the threshold that is served: timid" in capsys.readouterr().out
