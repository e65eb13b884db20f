from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.plans import choices
from tests.support.samples import found, sample
from training.engine.weights import Weights
from training.evaluation.scores import score
from training.methods import method_for
from training.methods.transfer.probing import COVERED

BOX = (10, 10, 50, 50)


@pytest.mark.parametrize(("says", "covered"), [(0, [1, 1]), (1, [0, 0])], ids=["right", "wrong"])
def test_the_probe_stays_only_if_validation_is_no_worse_with_it(says, covered):
    def scores(tensors):
        results = [found([BOX], [0.9], [says if tensors[COVERED].any() else 0])]
        return score([sample([BOX], [0])], results, ["cat", "dog"])

    finished = method_for(choices()).finish(Weights({COVERED: np.ones(2)}), SimpleNamespace(score=scores))
    assert finished.tensors[COVERED].tolist() == covered
