"""The training loop."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from model.errors import UserError
from training.console import Bar, say
from training.engine.checkpoint import OUT_OF_TIME, Progress
from training.engine.cluster import Cluster
from training.engine.plan import Plan
from training.engine.recorder import Recorder
from training.engine.step import StepResult, TrainingStep
from training.engine.time_budget import TimeBudget
from training.inputs.pipeline import Pipeline
from training.options import ModelOptions, OutputOptions

_STEPS_IN_A_CALL = 8


class StoppedError(UserError):
    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"Stopped at step {step}, with a checkpoint. The same command resumes the run.")
        self.exit_code = 128 + signal_number


@dataclass(frozen=True)
class Cadence:
    log: int
    checkpoint: int
    evaluate: int
    patience: int  # evaluations without a gain; 0 for no limit

    @classmethod
    def of(cls, steps: int, output: OutputOptions, choices: ModelOptions, least_gap: int = 1) -> "Cadence":
        """By default evaluations are `least_gap` steps apart, so that they take a small share of the time."""
        checkpoint = output.checkpoint_every or min(math.ceil(steps / 10), 2000)
        evaluate = (
            output.eval_every
            or output.checkpoint_every
            or checkpoint * math.ceil(min(least_gap, steps / 3) / checkpoint)
        )
        patience = max(5, steps // evaluate // 2) if choices.patience is None else choices.patience
        return cls(output.log_every or min(math.ceil(steps / 100), 50), checkpoint, evaluate, patience)


def train(
    plan: Plan,
    step: TrainingStep,
    pipeline: Pipeline,
    progress: Progress,
    cadence: Cadence,
    budget: TimeBudget | None,
    cluster: Cluster,
    recorder: Recorder | None,
) -> None:
    """Step until `progress.ended`. Only the chief has a `recorder`."""
    with _caught_signals() as signals, Bar("Training", plan.steps, progress.step) as bar:
        while not progress.ended:
            began = time.monotonic()
            count = _steps_in_a_call(plan, progress, cadence) if cluster.on_gpu and not budget else 1
            batches = [pipeline.next() for _ in range(count)]
            waited = time.monotonic() - began
            rates = [plan.recipe.rate(progress.step + progress.skipped + n, plan.steps) for n in range(count)]
            results = step.several(batches, progress.step, rates)
            seconds, rate = time.monotonic() - began, rates[-1]
            for result in results:
                examples = plan.order[progress.step]
                if not np.isfinite([*result.losses.values(), result.gradient_norm]).all():
                    shown = {p.example.sample.name for each in plan.order.canvases(progress.step) for p in each.pieces}
                    raise UserError(
                        f"The loss or its gradient is not finite at step {progress.step + 1}, on "
                        f"{', '.join(sorted(shown))}. Nothing is published. "
                        "Check those images and their labels, or lower --learning-rate."
                    )
                _tally(progress, result, len(examples), seconds / count, waited / count)
                bar.advance(f"loss {sum(result.losses.values()):.3f}")

            if budget:
                left = plan.steps - progress.step - progress.skipped
                skipped = cluster.chiefs_number(budget.steps_to_skip(left, time.monotonic() - began))
                progress.skipped += skipped
                bar.end_at(progress.step + math.ceil((left - skipped) / (1 + skipped)))
            if progress.step + progress.skipped > plan.steps - 0.5:
                progress.ended = "all steps are done" if progress.step == plan.steps else OUT_OF_TIME
            (stop,) = cluster.anyone(bool(signals))
            row = _averages(progress, rate) if progress.ended or progress.step % cadence.log == 0 else {}
            if progress.ended or progress.step % cadence.evaluate == 0:
                row |= recorder.evaluate(progress) if recorder else {}
                if cluster.anyone(0 < cadence.patience <= progress.evaluations_since_best)[0] and not progress.ended:
                    progress.ended = f"{cadence.patience} evaluations brought no gain, so the run stops early"
            if recorder and row:
                recorder.log(progress.step, row)
            if recorder and (stop or progress.ended or progress.step % cadence.checkpoint == 0):
                recorder.save(progress)
            if stop:
                cluster.part()
                raise StoppedError(progress.step, signals[0] if signals else signal.SIGTERM)
    cluster.part()
    say(f"Training ended at step {progress.step}: {progress.ended}.")


def _steps_in_a_call(plan: Plan, progress: Progress, cadence: Cadence) -> int:
    """Up to the next step that is logged, scored or saved. Of one shape and a power of two, which bounds the traces."""
    step, gaps = progress.step, (cadence.log, cadence.checkpoint, cadence.evaluate)
    most = min(_STEPS_IN_A_CALL, int(plan.steps - step - progress.skipped), *(gap - step % gap for gap in gaps))
    alike = next((n for n in range(1, most) if plan.order.shape(step + n) != plan.order.shape(step)), max(most, 1))
    return 1 << (alike.bit_length() - 1)


def _tally(progress: Progress, result: StepResult, images: int, seconds: float, waited: float) -> None:
    progress.step += 1
    progress.seconds += seconds
    own = {"steps": 1, "images": images, "seconds": seconds, "waited": waited, "gradient_norm": result.gradient_norm}
    for name, value in (own | result.losses).items():
        progress.unlogged[name] = progress.unlogged.get(name, 0) + value


def _averages(progress: Progress, rate: float) -> dict[str, float]:
    """The means since the last logged row. `input_wait` is a share of the steps' time."""
    losses, progress.unlogged = progress.unlogged, {}
    steps, images, seconds, waited, norm = map(losses.pop, ("steps", "images", "seconds", "waited", "gradient_norm"))
    return {
        "loss": sum(losses.values()) / steps,
        **{name: total / steps for name, total in losses.items()},
        "learning_rate": rate,
        "gradient_norm": norm / steps,
        "images_per_second": images / seconds,
        "input_wait": waited / seconds,
    }


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM is noted, so that the step can finish. A second Ctrl-C ends the run at once."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
