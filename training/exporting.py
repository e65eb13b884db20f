"""From the trained weights to a version in the run folder, scored at the precision that will be served."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

import tensorflow as tf

from model import bundled, labels
from model.bundled import mask_head
from model.export.version import resized, start_draft
from model.imaging import views
from model.store.manifest import Description, Provenance, short_digest
from training.console import say
from training.engine.checkpoint import Progress
from training.engine.context import Context
from training.engine.plan import Plan
from training.engine.weights import Weights
from training.evaluation import input_sizes, int8_trial
from training.evaluation.input_sizes import InputSize
from training.evaluation.profile import profile
from training.evaluation.scores import Scores
from training.methods import Method
from training.reporting import verdict


def export(
    context: Context, method: Method, plan: Plan, weights: Weights, progress: Progress, is_demo: bool
) -> tuple[Scores | None, list[InputSize]]:
    """Returns the scores on the validation split, if there is one, and the sizes that were tried."""
    dataset, samples, spec, folder = context.dataset, context.validation, plan.config.input, context.folder.export
    say("Exporting the SavedModel and its ONNX graphs.")
    shutil.rmtree(folder, ignore_errors=True)
    example = views.decode_for(spec, bundled.PHOTO.read_bytes())  # a version is passed on, so none of the user's
    config, state = mask_head.added(plan.config, weights.tensors, method.parent.mask_head if method.parent else {})
    plan = replace(plan, config=config)
    draft = start_draft(state, config, len(plan.classes), example, folder)
    record, provenance = int8_trial.add_int8(draft, dataset), _provenance(context, method, plan, progress, is_demo)
    if not samples:
        draft.seal(_describe(method, plan, None, provenance), record)
        say("\n".join(["", *verdict.NO_SCORES]))
        return None, []

    is_free = context.has_evidence and not (context.deadline or plan.recipe.only_classes or method.choices.image_size)
    specs = input_sizes.around(spec) if is_free and plan.recipe.zooms and not spec.tiling else [spec]
    masks = config.masks and any(sample.outlines for sample in samples)
    served, scores, sizes = input_sizes.choose(draft.backend(), specs, plan.classes, dataset, samples, masks)
    if served != spec:
        plan, draft = replace(plan, config=replace(config, input=served)), resized(draft, served, example)
    description = _describe(method, plan, scores if context.has_evidence else None, provenance)
    scores = scores.served_by(description)
    description.metrics = scores.to_json() | {"split": "val"}
    description.profile = profile(scores.results, description)
    draft.seal(description, record)
    say(f"\nThe weights of step {progress.best_step}, on {len(samples)} validation images:")
    scores.show()
    say(verdict.on_thresholds(scores))
    return scores, sizes


def _describe(method: Method, plan: Plan, scores: Scores | None, provenance: Provenance) -> Description:
    """Without `scores` to choose by, the data's classes get the method's threshold."""
    threshold, own = scores.threshold if scores else method.threshold, {}
    if method.parent and plan.recipe.only_classes:
        own = {plan.classes[number - 1]: threshold for number in plan.recipe.only_classes}
        threshold, own = method.parent.model.threshold, method.parent.model.class_thresholds | own
    for name, result in scores.classes.items() if scores else ():
        if (index := labels.find(name, plan.classes)) is not None and result.boxes:
            own[plan.classes[index]] = result.threshold
    return Description(
        classes=plan.classes,
        config=plan.config,
        threshold=threshold,
        class_thresholds={name: value for name, value in own.items() if value != threshold},
        provenance=provenance,
    )


def _provenance(context: Context, method: Method, plan: Plan, progress: Progress, is_demo: bool) -> Provenance:
    dataset, earlier = context.dataset, method.parent.model.provenance.trained_on if method.parent else ()
    return Provenance.model_validate(
        {
            "origin": "demo" if is_demo else "trained",
            "preset": plan.preset,
            "data": dataset.name,
            "data_fingerprint": dataset.fingerprint(),
            "trained_on": sorted({*(short_digest(sample.digest) for sample in dataset.splits["train"]), *earlier}),
            "stray_classes": dataset.stray_classes,
            "step": progress.best_step,
            "seed": plan.seed,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "tensorflow": tf.__version__,
        }
    )
