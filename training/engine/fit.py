"""From a plan and its first weights to trained ones: the step, its input and its recorder, run by the loop."""

from dataclasses import replace

from model.errors import UserError
from training.console import say
from training.engine import loop
from training.engine.checkpoint import OUT_OF_TIME, Checkpoint, Progress
from training.engine.context import Context
from training.engine.plan import Plan
from training.engine.recorder import Recorder
from training.engine.step import Execution, LossFunction, TrainingStep
from training.engine.time_budget import TimeBudget
from training.engine.weights import Weights
from training.evaluation.validation import Validator
from training.inputs.examples import all_views
from training.inputs.features import Features
from training.inputs.pipeline import Pipeline


def resume(context: Context, plan: Plan) -> Checkpoint:
    """The run folder's checkpoint, on every worker. An empty one, if the run starts afresh."""
    cluster, folder, settings = context.cluster, context.folder, plan.settings(context.dataset)
    choices, output, _ = context.options
    own = repr((settings, choices.time_limit, output.force)).encode()
    if cluster.anyone(cluster.from_chief(own) != own)[0]:
        raise UserError("The workers differ in their data or flags. Give them all the same.")
    content = cluster.from_chief(folder.begin(settings) if cluster.is_chief else b"")
    if not content:
        return Checkpoint(Progress(), {})
    checkpoint = Checkpoint.from_bytes(content)
    # After a refusal, --force means to publish what there is.
    forced = cluster.anyone(output.force and cluster.is_chief and folder.export.exists())[0]
    if checkpoint.progress.ended == OUT_OF_TIME and not forced:
        checkpoint.progress.reopen()
    say(f"Resuming from step {checkpoint.progress.step}.")
    return checkpoint


def fit(
    context: Context,
    plan: Plan,
    weights: Weights,
    losses: LossFunction,
    features: Features,
    validator: Validator,
    checkpoint: Checkpoint,
) -> Weights:
    """On the chief, `weights` with the best average of those that train."""
    progress, cluster, recipe = checkpoint.progress, context.cluster, plan.recipe
    choices, output, machine = context.options
    if progress.ended:
        return weights.updated(checkpoint.slot("best"))
    if moments := checkpoint.slot("moments"):
        weights = replace(weights, standardization=replace(weights.standardization, moments=moments))

    # On a CPU, XLA speeds up the small layers of a cached run, but slows a trunk's convolutions.
    xla = cluster.on_gpu or recipe.trunk_from is None
    mixed = machine.precision == "mixed" or (machine.precision == "auto" and cluster.has_bfloat16)
    execution = Execution(cluster.strategy, features.is_cached, xla, cluster.on_gpu, mixed)
    step = TrainingStep(plan.config, len(plan.classes), weights, losses, recipe, plan.seed, execution)
    if checkpoint.tensors:
        for name, variable in step.optimizer.variables().items():
            variable.assign(checkpoint.tensors[name])

    keeps_best = context.has_evidence or choices.patience is not None
    recorder = None
    if cluster.is_chief:
        recorder = Recorder(context.folder, step, weights, validator, checkpoint, output.summaries, keeps_best)
    views = sum(len(all_views(sample, plan.config.input)) for sample in context.validation)
    budget = TimeBudget(context.deadline, views / recipe.batch_size, features.is_cached) if context.deadline else None
    cadence = loop.Cadence.of(plan.steps, output, choices, least_gap=8 * views // recipe.batch_size + 1)
    steps = range(progress.step, plan.steps)
    with Pipeline(plan.order, features.load, steps, cluster.shard(), machine.input_timeout) as pipeline:
        loop.train(plan, step, pipeline, progress, cadence, budget, cluster, recorder)
    return weights.updated(recorder.best) if recorder else weights
