"""int8 is judged by its agreement with float32, on as many photos as the noise calls for."""

import itertools

import numpy as np
import pytest

from model.imaging.detections import Detections
from training.evaluation.int8_trial import NEEDED, judge


def found(score=0.9, right=10, label=0):
    return Detections(np.float32([[0, 0, right, 10]]), np.float32([score]), np.int32([label]))


NOTHING = found().select(slice(0))


def trial(*rounded):
    """On 32 photos, with one box each in float32: whether int8 is kept, its agreement, and the photos that it took."""
    pairs = iter([(found(), each) for each in itertools.islice(itertools.cycle(rounded), 32)])
    kept, record = judge(pairs)
    taken = 32 - len(list(pairs))
    assert f"on {taken} photos" in record.verdict
    return kept, record.agreement, taken


@pytest.mark.parametrize(
    ("rounded", "agreement"),
    [
        (found(), 1),
        (found(right=5), 0.5),
        (found(score=0.3), (0.9 * 0.3 + 0.3 * 0.3) / (0.9**2 + 0.3**2)),
        (found(label=1), 0),
        (NOTHING, 0),
    ],
)
def test_a_clear_case_takes_four_photos(rounded, agreement):
    assert trial(rounded) == (agreement == 1, pytest.approx(agreement), 4)


def test_one_unlucky_photo_among_the_first_does_not_decide():
    kept, agreement, taken = trial(found(label=1), *[found()] * 31)
    assert (kept, agreement > NEEDED, taken > 4) == (True, True, True)


def test_a_close_case_takes_every_photo():
    kept, _, taken = trial(found(right=10 * NEEDED + 1), found(right=10 * NEEDED - 1.2))
    assert (kept, taken) == (False, 32)


def test_photos_in_which_neither_finds_anything_are_no_evidence():
    assert not judge([(NOTHING, NOTHING)] * 8 + [(found(), NOTHING)] * 4)[0]
