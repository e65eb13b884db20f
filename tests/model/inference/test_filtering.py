import numpy as np
import pytest

from model.errors import UserError
from model.imaging.detections import Detections
from model.inference.filtering import Filter, UnknownLabelError, checked_filter, parse_threshold
from model.store.manifest import verify

FOUND = Detections(np.zeros((3, 4), np.float32), np.array([0.9, 0.7, 0.2], np.float32), np.arange(3))


@pytest.fixture(scope="module")
def model(spotter):
    changes = {"classes": ["hard hat", "a=1,b", "vest"], "threshold": 0.5, "class_thresholds": {"vest": 0.1}}
    return verify(spotter).model_copy(update=changes)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([], [0.5, 0.5, 0.1]),
        (["0.2", "0.3"], [0.3, 0.3, 0.3]),
        (["Hard_Hat=0.6"], [0.6, 0.5, 0.1]),
        (["hard hat=0.6", "0.3"], [0.6, 0.3, 0.3]),
        (["0", "vest = .4, hard hat=1"], [1, 0, 0.4]),
    ],
)
def test_a_class_has_its_own_threshold_or_else_the_common_one_or_else_the_recommended_one(texts, expected, model):
    assert Filter(parse_threshold(texts)).thresholds(model).tolist() == expected


def test_a_name_may_hold_a_comma_or_an_equals_sign():
    assert parse_threshold(["nuts, bolts=0.5", "a=b=0.2"]) == {"nuts, bolts": 0.5, "a=b": 0.2}


def test_a_score_that_equals_its_threshold_is_kept(model):
    assert checked_filter({"hard hat": 0.9, "a=1,b": 0.71}, None, ()).choose(FOUND, model).tolist() == [0, 2]


@pytest.mark.parametrize("text", ["", "vest", "vest=", "vest=60", "vest=0,1", "0,1", "nan", "-0.1"])
def test_a_threshold_that_is_no_number_from_0_to_1_is_refused(text):
    with pytest.raises(UserError, match="must be a number from 0 to 1"):
        parse_threshold([text])


def test_a_threshold_for_an_unknown_class_is_refused(model):
    with pytest.raises(UnknownLabelError, match="threshold: this model has no class 'cat'"):
        Filter({"cat": 0.5}).check(model)
    with pytest.raises(UserError, match="0 is no class name"):
        checked_filter({0: 0.5}, None, ())
