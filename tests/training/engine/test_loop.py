from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np

from training.engine import loop
from training.engine.checkpoint import Progress
from training.engine.step import StepResult
from training.planning.recipe import Recipe


def record(steps, cadence):
    """The steps at which a run that never improves evaluates and saves."""
    evaluated, saved = [], []

    def evaluate(progress):
        evaluated.append(progress.step)
        progress.evaluations_since_best += 1
        return {}

    plan = SimpleNamespace(steps=steps, recipe=Recipe(), order=[[None]] * steps)
    recorder = Mock(evaluate=evaluate, save=lambda progress: saved.append(progress.step))
    cluster = Mock(anyone=lambda *flags: flags)
    loop.train(plan, lambda *_: StepResult(np.ones(4), 1.0), Mock(), Progress(), cadence, np.inf, cluster, recorder)
    return evaluated, saved


def test_by_default_a_100_step_run_logs_every_step_and_evaluates_every_checkpoint():
    cadence = loop.Cadence.of(100, Mock(log_every=None, checkpoint_every=None, eval_every=None), Mock(patience=0))
    assert cadence.log == 1
    assert record(100, cadence) == (list(range(10, 101, 10)),) * 2


def test_cadences_that_do_not_divide_each_other_stay_exact():
    assert record(10, loop.Cadence(log=2, checkpoint=4, evaluate=3, patience=0)) == ([3, 6, 9, 10], [4, 8, 10])


def test_a_run_stops_early_and_saves():
    assert record(100, loop.Cadence(log=1, checkpoint=50, evaluate=5, patience=2)) == ([5, 10], [10])
