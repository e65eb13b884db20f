from types import SimpleNamespace
from unittest.mock import MagicMock, Mock

import pytest

from training.engine import loop, time_budget
from training.engine.checkpoint import OUT_OF_TIME, Progress
from training.engine.recipe import Recipe
from training.engine.step import StepResult


def record(steps, cadence, budget=None, gpu_shapes=None):
    """The steps at which a run that never improves evaluates and saves, its rates, and its progress."""
    evaluated, saved, rates, progress = [], [], [], Progress()

    def evaluate(progress):
        evaluated.append(progress.step)
        progress.evaluations_since_best += 1
        return {}

    def several(batches, number, their_rates):
        assert number == len(rates)
        rates.extend(their_rates)
        calls.append(len(batches))
        return [StepResult({"any": 1.0}, 1.0)] * len(batches)

    calls, order = [], MagicMock(shape=lambda step: gpu_shapes[step])
    order.__getitem__.return_value = [Mock()]
    plan, step = SimpleNamespace(steps=steps, recipe=Recipe(), order=order), Mock(several=several)
    recorder = Mock(evaluate=evaluate, save=lambda progress: saved.append(progress.step))
    cluster = Mock(anyone=lambda *flags: flags, chiefs_number=lambda value: value, on_gpu=bool(gpu_shapes))
    loop.train(plan, step, Mock(), progress, cadence, budget, cluster, recorder)
    assert progress.step == len(rates) == saved[-1] == evaluated[-1]
    return SimpleNamespace(cadence=(evaluated, saved), rates=rates, progress=progress, calls=calls)


@pytest.fixture
def budget(monkeypatch):
    """seconds -> a budget on a clock where the first step takes 5 seconds, and each later one 1."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def make(seconds):
        real = time_budget.TimeBudget(seconds, scored_batches=0, cached=True)

        def steps_to_skip(left, _):
            took = 1 if clock.now else 5
            clock.now += took
            return real.steps_to_skip(left, took)

        return SimpleNamespace(steps_to_skip=steps_to_skip, clock=clock)

    return make


def test_a_time_limit_compresses_the_schedule_and_leaves_time_to_export(budget):
    run = record(600, loop.Cadence(1, 60, 60, 0), limit := budget(100))
    assert run.progress.ended == OUT_OF_TIME
    assert 80 <= limit.clock.now <= 92
    assert max(run.rates) > 0.95e-3 > 2e-5 > run.rates[-1]


@pytest.mark.parametrize(("cached", "reserve"), [(True, 25 + 45), (False, 25 + 15)])
def test_the_time_for_scoring_follows_steps_that_did_not_wait_for_features(monkeypatch, cached, reserve):
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(monotonic=lambda: 0))
    budget = time_budget.TimeBudget(reserve + 100, scored_batches=40, cached=cached)
    skips = [budget.steps_to_skip(300, seconds) for seconds in (10, 0.25, 1, 1)]
    assert skips[-1] == pytest.approx(2)  # 100 steps fit


def test_a_limit_that_is_long_enough_changes_nothing(budget):
    limited, free = (record(50, loop.Cadence(1, 10, 10, 0), limit) for limit in (budget(70), None))
    assert (limited.rates, limited.progress.ended) == (free.rates, "all steps are done")


def test_a_large_validation_split_is_scored_less_often_but_at_least_three_times():
    flags = Mock(log_every=None, checkpoint_every=None, eval_every=None), Mock(patience=0)
    assert [loop.Cadence.of(120, *flags, least_gap).evaluate for least_gap in (12, 13, 500)] == [12, 24, 48]


def test_by_default_a_100_step_run_logs_every_step_and_evaluates_every_checkpoint():
    cadence = loop.Cadence.of(100, Mock(log_every=None, checkpoint_every=None, eval_every=None), Mock(patience=0))
    assert cadence.log == 1
    assert record(100, cadence).cadence == (list(range(10, 101, 10)),) * 2


def test_cadences_that_do_not_divide_each_other_stay_exact():
    assert record(10, loop.Cadence(log=2, checkpoint=4, evaluate=3, patience=0)).cadence == ([3, 6, 9, 10], [4, 8, 10])


def test_a_gpu_takes_several_steps_of_one_shape_in_a_call_and_keeps_the_cadence():
    cadence = loop.Cadence(log=20, checkpoint=10, evaluate=20, patience=0)
    together, singly = record(25, cadence, gpu_shapes=["wide"] * 13 + ["tall"] * 12), record(25, cadence)
    assert together.calls == [8, 2, 2, 1, 4, 2, 1, 4, 1]
    assert (together.rates, together.cadence) == (singly.rates, singly.cadence)


def test_a_run_stops_early_and_saves():
    assert record(100, loop.Cadence(log=1, checkpoint=50, evaluate=5, patience=2)).cadence == ([5, 10], [10])
