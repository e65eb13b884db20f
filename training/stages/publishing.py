"""Publishing the run's version, unless it would displace a better one."""

import shlex
import shutil
import time

from training.console import duration, say
from training.engine.checkpoint import OUT_OF_TIME, Progress
from training.engine.run_folder import RunFolder
from training.evaluation.gate import Gate, NotPublishedError, mention_dropped_classes, users_own_version
from training.evaluation.scores import Scores
from training.planning.plan import Plan
from training.stages.context import Context


def publish(
    context: Context, plan: Plan, gate: Gate, scores: Scores, progress: Progress, folder: RunFolder
) -> int | None:
    """The new version's number. The run stays unfinished where the same command can take it further."""
    store, cut_short = context.output.store, progress.ended == OUT_OF_TIME
    by_hand = f"To publish it anyway: python -m model.store add {shlex.quote(str(folder.export))} {store.flags}"
    further = (
        "To train it further, run the same command again, with any --time-limit or none."
        if cut_short
        else f"To train it further, run again with more than its {plan.steps} --steps, or more --epochs."
    )
    if context.is_demo and (own := users_own_version(store)):
        folder.finish("not published")
        say(f"The demo is not published: it would displace your version {own}.\n{by_hand}")
        return None
    if not context.output.force and (objection := gate.objection(plan.classes, scores, context.output.tolerance)):
        raise NotPublishedError(
            f"The model is not published: {objection}.\n{further}\n{by_hand}\nOr run again with --force."
        )
    mention_dropped_classes(store.live() if context.output.force else gate.live(), plan.classes)
    published = store.publish(folder.export)
    if cut_short:
        say(f"The time allowed {progress.step} of the {plan.steps} steps. {further}")
    else:
        folder.finish(f"published as version {published}")
    shutil.rmtree(folder.export)
    say(f"Done in {duration(time.monotonic() - context.started)}.\n{store.announce(published)}")
    return published
