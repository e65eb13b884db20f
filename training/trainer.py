"""A whole run, from top to bottom: plan, prepare, fit, export, publish."""

import contextlib
import html
import shutil
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from model.store.manifest import Description
from model.store.replacement import live_model
from model.store.versions import DEFAULT_NAME, StoredModel
from training.console import console, duration, say
from training.datasets.records import Dataset
from training.engine.caching import open_features
from training.engine.checkpoint import OUT_OF_TIME, Progress
from training.engine.cluster import Cluster
from training.engine.context import Context
from training.engine.fit import fit, resume
from training.engine.migration import begun_earlier
from training.engine.plan import Plan
from training.engine.run_folder import RunFolder
from training.engine.weights import Weights
from training.evaluation.gate import Gate, NotPublishedError
from training.evaluation.scores import Scores
from training.evaluation.split import split_for_run
from training.evaluation.validation import Validator
from training.exporting import export
from training.methods import Method, method_for
from training.methods.survey import Survey
from training.options import Options
from training.reporting import dataset_summary
from training.reporting.report import Course, Report


@dataclass(frozen=True)
class Run:
    """What `train` returns.

    Attributes:
        version: Its number in the store, or None if the gate held the model back.
        path: The model's folder, published or not. `Predictor` and `evaluate` take it.
        scores: On the validation split, or None if every photo trained.
        report: The run's HTML report.
        refusal: Why the model was held back, if it was.
    """

    version: int | None
    path: Path
    scores: Scores | None = field(repr=False)
    report: Path
    refusal: NotPublishedError | None = None

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text("utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 40em; border: 0"></iframe>'


def run(dataset: Dataset, store: StoredModel, options: Options, started: float, is_demo: bool = False) -> Run:
    cluster, method, output = Cluster(options.machine.device), method_for(options.model), options.output
    console.quiet = not cluster.is_chief
    name = f"{dataset.name}-{method.preset}{'' if store.name == DEFAULT_NAME else f'-{store.name}'}"
    folder = RunFolder(output.run_dir or Path("runs") / name)
    with cluster.explaining_faults(), folder.locked() if cluster.is_chief else contextlib.nullcontext():
        live, stored = (
            cluster.ask_chief(Description | None, lambda: live_model(store)),
            cluster.ask_chief(dict, folder.settings),
        )
        if begun := begun_earlier(stored, options.model, dataset, method.preset, method.start):
            method = method_for(options.model, begun.config)
        dataset = split_for_run(dataset, live, method.parent.model if method.parent else None)
        survey = None if begun else cluster.ask_chief(Survey, lambda: method.survey(dataset))
        plan = method.plan(dataset, cluster.strategy.num_replicas_in_sync, begun, survey)
        context = Context(dataset, options, cluster, folder, started)
        _announce(context, plan)

        kept_from = method.parent.digest if method.parent and options.model.keep_classes else None
        gate = Gate(store, dataset, context.validation, output.tolerance, output.force, kept_from)
        if cluster.is_chief and not is_demo:
            gate.announce(plan.classes)
            if context.deadline:
                gate.score_ahead()

        weights, progress = learn(context, method, plan)
        if not cluster.is_chief:
            return Run(None, folder.export, None, folder.report)

        scores, sizes = export(context, method, plan, weights, progress, is_demo)
        was_short = progress.step < plan.usual_steps / 2 and progress.best_step == progress.step
        course = Course(
            plan.notes, folder.metrics, plan.steps, progress.step, progress.ended, progress.best_step, was_short, sizes
        )
        report = Report(dataset, scores=scores, run=course)
        report.write(folder.report)
        unpublished = Run(None, folder.export, scores, folder.report)
        try:
            version = _publish(context, plan, progress, gate, scores)
        except NotPublishedError as refusal:
            return replace(unpublished, refusal=refusal)
        if version is None:
            return unpublished
        report.write(folder.report, version)
        say(f"Done in {duration(time.monotonic() - started)}.\n{store.announce(version)}")
        return replace(unpublished, version=version, path=store.path(version))


def learn(context: Context, method: Method, plan: Plan) -> tuple[Weights, Progress]:
    """The trained weights. Only the chief has them."""
    detector = method.initial_detector(plan)
    weights, checkpoint = Weights(detector.state()), resume(context, plan)
    features = open_features(context, plan, detector.backbone)
    validator = Validator(detector, weights.tensors, plan.classes, context.dataset, context.validation, features)
    weights = method.prepare(plan, weights, features, context.has_evidence)
    weights = fit(context, plan, weights, method.losses, features, validator, checkpoint)
    if context.has_evidence and context.cluster.is_chief:
        weights = method.finish(weights, validator)
    return weights, checkpoint.progress


def _announce(context: Context, plan: Plan) -> None:
    dataset = context.dataset
    dataset.problems += dataset_summary.too_small(dataset, plan.config.input)
    dataset_summary.show(dataset, every_problem=False)
    say("\n".join(["", *plan.notes, f"Training on {context.cluster}, in {context.folder.path}."]))
    if len(context.validation) < len(dataset.splits.get("val", [])):
        say(f"To fit the time limit, {len(context.validation)} of the validation images are scored.")


def _publish(context: Context, plan: Plan, progress: Progress, gate: Gate, scores: Scores | None) -> int | None:
    """The run stays unfinished where the same command can take it further."""
    folder, cut_short = context.folder, progress.ended == OUT_OF_TIME
    further = (
        "To train it further, run the same command again, with any --time-limit or none."
        if cut_short
        else f"To train it further, run again with more than its {plan.steps} --steps, or more --epochs."
    )
    if (version := gate.publish(folder.export, scores.results if scores else [], further)) is None:
        folder.finish("not published")
        return None
    if cut_short:
        say(f"The time allowed {progress.step} of the {plan.steps} steps. {further}")
    else:
        folder.finish(f"published as version {version}")
    shutil.rmtree(folder.export)
    return version
