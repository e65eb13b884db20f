"""What the learner is shown. Its steps are left out, since the tests of `label` take them."""

import numpy as np
import pytest

from model.network import dinov2
from tests.support.hub import fetched
from training.curation import samples
from training.curation.learner import Learner
from training.curation.online import OnlineLearner
from training.datasets.demo import draw_shapes
from training.datasets.records import Label
from training.methods.survey import Survey

pytestmark = pytest.mark.slow


def test_views_are_mirrored_and_turned_only_where_the_survey_allows(tmp_path, trunk_file, monkeypatch):
    fetched(dinov2.WEIGHTS)
    random, labelled, orders = np.random.default_rng(0), [], []
    for name in (f"{number}.png" for number in range(4)):
        image, drawn = draw_shapes(random, 128, 96)
        image.save(tmp_path / name)
        labels = [Label("shape", corners) for _, corners in drawn]
        labelled.append(samples.labelled(samples.unlabelled(tmp_path, name), labels, ["shape"]))
    monkeypatch.setattr(Learner, "step", lambda _, order, *rest: orders.append(order))
    learner = OnlineLearner(tmp_path, labelled[:1], classes=1)
    learner.name_classes(["shape"])

    def changes(survey):
        learner.teach(labelled, 1, survey)
        learner.step()
        views = orders[-1].first_showings(999)
        return any(view.flip for view in views), any(view.turns for view in views)

    assert changes(Survey(mirrors=False)) == (False, False)
    assert changes(Survey()) == (True, False)
    assert changes(Survey(familiar=False, turns=True)) == (True, True)
