"""A whole run: plan, cache, train, export, report, publish."""

import contextlib

from training.evaluation.gate import Gate
from training.evaluation.validation import Validator
from training.reporting.report import Report
from training.stages import caching, exporting, fitting, planning, publishing
from training.stages.context import Context


def run(context: Context) -> None:
    context, plan, folder = planning.decide(context)
    dataset, is_chief = context.dataset, context.cluster.is_chief
    with folder.locked() if is_chief else contextlib.nullcontext():
        scorer, state = planning.initial_weights(context, plan)
        checkpoint = planning.resume(context, plan, folder)
        cache = caching.fill(context, plan, scorer)
        validator = Validator(scorer, plan.classes, dataset, context.validation, cache)
        gate = Gate(context.output.store, dataset, context.validation)
        if is_chief and context.deadline and not context.output.force:
            gate.score_ahead()
        best = fitting.fit(context, plan, state, checkpoint, folder, cache, validator)
        if not is_chief:
            return
        progress = checkpoint.progress
        scores, results = exporting.export(context, plan, state | best, validator.predict(best), progress, folder)
        report = Report(dataset, context.validation, results, scores, folder.metrics, plan.notes, plan.steps, progress)
        report.write(folder.report)
        if version := publishing.publish(context, plan, gate, scores, progress, folder):
            report.write(folder.report, version)
