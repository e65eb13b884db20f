"""Deciding what to train, and where to start or resume it."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from model import labels
from model.config import Shape
from model.errors import UserError
from model.imaging.detections import Detections, unbatch
from model.network.detector import Detector
from model.store.versions import DEFAULT_NAME
from training.console import say
from training.datasets.splits import as_released
from training.engine.checkpoint import OUT_OF_TIME, Checkpoint, Progress
from training.engine.initial_weights import State, pretrained_state, starting_state
from training.engine.run_folder import RunFolder, differences
from training.planning.familiarity import FAMILIAR, share_found
from training.planning.plan import Plan, make_plan
from training.reporting import dataset_summary
from training.stages.context import Context


def decide(context: Context) -> tuple[Context, Plan, RunFolder]:
    """A run that an earlier release began keeps that release's plan and split, so that it can be resumed."""
    dataset, replicas = context.dataset, context.cluster.strategy.num_replicas_in_sync
    plan = _choose_encoder(context, make_plan(context.choices, dataset, replicas))
    name = context.output.store.name
    default = f"{dataset.name}-{plan.preset}{'' if name == DEFAULT_NAME else f'-{name}'}"
    folder = RunFolder(context.output.run_dir or Path("runs") / default)
    earlier = folder.settings() if context.cluster.is_chief else {}
    if context.cluster.anyone(earlier.get("format") == 1)[0]:
        with contextlib.suppress(UserError):  # flags that such a run cannot have had
            dataset = as_released(dataset)
            then = make_plan(context.choices, dataset, replicas, format_1=True)
            if context.cluster.anyone(bool(earlier) and not differences(earlier, then.settings(dataset)))[0]:
                context, plan = replace(context, dataset=dataset), then

    context.dataset.problems += dataset_summary.too_small(context.dataset, plan.config.input)
    dataset_summary.show(context.dataset, every_problem=False)
    say("\n".join(["", *plan.notes, f"Training on {context.cluster}, in {folder.path}."]))
    if len(context.validation) < len(context.dataset.splits.get("val", [])):
        say(f"To fit the time limit, {len(context.validation)} of the validation images are scored.")
    return context, plan, folder


def _choose_encoder(context: Context, plan: Plan) -> Plan:
    """The encoder helps with objects like those that it was trained on. With others it only takes time."""
    choices, dataset, parent = context.choices, context.dataset, plan.parent
    if parent is None or choices.init or choices.encoder is not None:
        return plan
    if any(index is not None for index in labels.match(plan.classes, parent.model.classes)):
        return plan
    detector = Detector(parent.model.config, len(parent.model.classes))
    detector.load(pretrained_state(detector, plan, choices) | parent.weights())
    detector.fold()

    def backend(pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        return unbatch({name: value.numpy() for name, value in detector(pixels, np.array(sizes, np.int32)).items()})

    share = share_found(backend, parent.model.threshold, dataset.root, dataset.splits["train"], plan.config.input)
    (keep,) = context.cluster.anyone(share >= FAMILIAR)
    note = f"The default model finds {share:.0%} of these objects, so the encoder is {'kept' if keep else 'left out'}."
    return replace(plan, config=replace(plan.config, encoder=keep), notes=[*plan.notes, note])


def initial_weights(context: Context, plan: Plan) -> tuple[Detector, State]:
    """The weights to start from, and a detector that holds them, for scoring."""
    keras.utils.set_random_seed(plan.seed)
    scorer = Detector(plan.config, len(plan.classes))
    state = starting_state(scorer, plan, context.choices)
    scorer.load(state)
    if plan.recipe.trunk_from is None:
        scorer.fold()
    return scorer, state


def resume(context: Context, plan: Plan, folder: RunFolder) -> Checkpoint:
    cluster, settings = context.cluster, plan.settings(context.dataset)
    own = repr((settings, context.choices.time_limit, context.output.force)).encode()
    if cluster.anyone(cluster.from_chief(own) != own)[0]:
        raise UserError("The workers differ in their data or flags. Give them all the same.")
    content = cluster.from_chief(folder.begin(settings) if cluster.is_chief else b"")
    if not content:
        return Checkpoint(Progress(), {})
    checkpoint = Checkpoint.from_bytes(content)
    # After a refusal, --force means to publish what there is.
    forced = cluster.anyone(context.output.force and cluster.is_chief and folder.export.exists())[0]
    if checkpoint.progress.ended == OUT_OF_TIME and not forced:
        checkpoint.progress.reopen()
    say(f"Resuming from step {checkpoint.progress.step}.")
    return checkpoint
