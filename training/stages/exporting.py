"""From the best weights to a version in the run folder, scored at the precision that will be served."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import tensorflow as tf

from model import bundled, labels
from model.export.version import start_draft
from model.imaging import views
from model.imaging.detections import Detections
from model.store.manifest import Description, Provenance, short_digest
from training.console import say
from training.engine import kept_heads
from training.engine.checkpoint import Progress
from training.engine.initial_weights import State
from training.engine.run_folder import RunFolder
from training.evaluation import int8_trial, stored_version
from training.evaluation.profile import profile
from training.evaluation.scores import Scores, score
from training.evaluation.thresholds import DEFAULT_THRESHOLD, PLAIN_THRESHOLD
from training.planning.plan import Plan
from training.reporting import verdict
from training.stages.context import Context


def export(
    context: Context, plan: Plan, state: State, results: list[Detections], progress: Progress, folder: RunFolder
) -> tuple[Scores | None, list[Detections]]:
    """`results` are the validation split's in float32. Returns the scores and the detections as they will be served."""
    dataset, samples, spec = context.dataset, context.validation, plan.config.input
    say("Exporting the SavedModel and its ONNX graphs.")
    shutil.rmtree(folder.export, ignore_errors=True)
    if plan.parent and context.choices.keep_classes:
        learnt = [number - 1 for number in plan.regime.only_classes]
        config, kept = kept_heads.keep(plan.parent.model, plan.parent.weights(), plan.config, learnt)
        plan, state = replace(plan, config=config), state | kept
    example = views.decode_for(spec, bundled.PHOTO.read_bytes())  # a version is passed on, so none of the user's
    draft = start_draft(state, plan.config, len(plan.classes), example, folder.export)
    record = int8_trial.add_int8(draft, dataset)
    if not samples:
        draft.seal(_describe(context, plan, None, progress), record)
        say("\n".join(["", *verdict.NO_SCORES]))
        return None, []

    if "int8" in draft.backends:
        results = stored_version.predict(draft.backend(), spec, plan.classes, dataset, samples, "Scoring in int8")
    scores = score(samples, results, dataset.classes)
    description = _describe(context, plan, scores if context.has_evidence else None, progress)
    scores = scores.served_by(description)
    description.metrics = scores.to_json() | {"split": "val"}
    description.profile = profile(results, description)
    draft.seal(description, record)
    say(f"\nThe weights of step {progress.best_step}, on {len(samples)} validation images:")
    scores.show()
    say(verdict.on_thresholds(scores))
    return scores, results


def _describe(context: Context, plan: Plan, scores: Scores | None, progress: Progress) -> Description:
    """Without `scores` to choose by, the data's classes get the default threshold."""
    default = DEFAULT_THRESHOLD if plan.config.head.iou_power else PLAIN_THRESHOLD
    threshold, own = scores.threshold if scores else default, {}
    if context.choices.keep_classes and plan.parent:
        own = {plan.classes[number - 1]: threshold for number in plan.regime.only_classes}
        threshold, own = plan.parent.model.threshold, plan.parent.model.class_thresholds | own
    for name, result in scores.classes.items() if scores else ():
        if (index := labels.find(name, plan.classes)) is not None and result.boxes:
            own[plan.classes[index]] = result.threshold
    earlier = set(plan.parent.model.provenance.trained_on if plan.parent else ())
    provenance = {
        "origin": "demo" if context.is_demo else "trained",
        "preset": plan.preset,
        "data": context.dataset.name,
        "data_fingerprint": context.dataset.fingerprint(),
        "trained_on": sorted({short_digest(sample.digest) for sample in context.dataset.splits["train"]} | earlier),
        "step": progress.best_step,
        "seed": plan.seed,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "tensorflow": tf.__version__,
    }
    return Description(
        classes=plan.classes,
        config=plan.config,
        threshold=threshold,
        class_thresholds={name: value for name, value in own.items() if value != threshold},
        provenance=Provenance.model_validate(provenance),
    )
