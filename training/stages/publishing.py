"""Publishing the run's version, if it is known to be fit to follow the live one."""

import shutil
import time

from training.console import duration, say
from training.engine.checkpoint import OUT_OF_TIME, Progress
from training.engine.run_folder import RunFolder
from training.evaluation.gate import Gate
from training.evaluation.scores import Scores
from training.planning.plan import Plan
from training.stages.context import Context


def publish(
    context: Context, plan: Plan, gate: Gate, scores: Scores | None, progress: Progress, folder: RunFolder
) -> int | None:
    """The new version's number. The run stays unfinished where the same command can take it further."""
    store, cut_short = context.output.store, progress.ended == OUT_OF_TIME
    further = (
        "To train it further, run the same command again, with any --time-limit or none."
        if cut_short
        else f"To train it further, run again with more than its {plan.steps} --steps, or more --epochs."
    )
    gate.tolerance, gate.force = context.output.tolerance, context.output.force
    gate.kept_from = plan.parent.digest if plan.parent and context.choices.keep_classes else None
    if (published := gate.publish(folder.export, scores.results if scores else [], further)) is None:
        folder.finish("not published")
        return None
    if cut_short:
        say(f"The time allowed {progress.step} of the {plan.steps} steps. {further}")
    else:
        folder.finish(f"published as version {published}")
    shutil.rmtree(folder.export)
    say(f"Done in {duration(time.monotonic() - context.started)}.\n{store.announce(published)}")
    return published
