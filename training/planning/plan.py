"""From the user's choices and the data to everything that decides a run's result."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from model.config import DetectorConfig
from model.errors import UserError
from model.files import sha256
from model.presets import PRESETS
from model.store.manifest import WEIGHTS, BadVersionError, Manifest, verify
from training.datasets.records import Dataset
from training.inputs.batches import BatchOrder
from training.inputs.examples import training_examples
from training.options import ModelOptions
from training.planning import sizing
from training.planning.recipe import RECIPES, Recipe, default_epochs, for_dataset, unfrozen


@dataclass(frozen=True)
class Plan:
    preset: str
    config: DetectorConfig
    recipe: Recipe
    order: BatchOrder
    steps: int
    seed: int
    parent: Manifest | None  # the version of --init
    start: str | None  # SHA-256 of the weights that the user supplied
    notes: list[str]

    def settings(self, dataset: Dataset) -> dict[str, Any]:
        """What must be equal for a run to be resumed."""
        return {
            "data": dataset.fingerprint(),
            "classes": dataset.classes,
            "preset": self.preset,
            "config": asdict(self.config),
            "recipe": asdict(self.recipe),
            "steps": self.steps,
            "seed": self.seed,
            "start": self.start,
        }


def make_plan(choices: ModelOptions, dataset: Dataset, replicas: int) -> Plan:
    parent = _parent(choices)
    preset = parent.provenance.preset if parent else choices.preset or "default"
    if PRESETS[preset].trunk is None and not (parent or choices.trunk_weights):
        raise UserError(
            f"The preset {preset} starts from a torchvision checkpoint. Run `python -m training.convert "
            f"{'coco-v2' if preset.endswith('v2') else 'coco'}`, then pass that version to --init."
        )
    config = parent.config if parent else PRESETS[preset].config
    if config.neck != "fused" and (choices.stride or choices.anchor_sizes):
        raise UserError(f"The preset {preset} has fixed strides and anchors. Leave out --stride and --anchor-sizes.")
    if choices.roi_pool:
        config = replace(config, head=replace(config.head, pool=choices.roi_pool))

    samples = dataset.splits["train"]
    anchors = tuple(choices.anchor_sizes) if choices.anchor_sizes else None
    overrides = sizing.Overrides(choices.image_size, choices.stride, choices.tile, choices.tile_scale, anchors)
    # A model that continues with its own classes keeps the geometry that it has learnt.
    continues = parent is not None and set(dataset.classes) & set(parent.classes)
    config, notes = sizing.fit_geometry(config, samples, overrides, adapt=config.neck == "fused" and not continues)
    examples = training_examples(samples, config.input)

    recipe = for_dataset(unfrozen(RECIPES[preset]) if choices.unfreeze else RECIPES[preset], len(examples))
    config, sampling = sizing.fit_counts(config, recipe.sampling, examples)
    batch_size = choices.batch_size or math.ceil(recipe.batch_size / replicas) * replicas
    growth = (batch_size / recipe.batch_size) ** (1 if recipe.optimizer == "sgd" else 0.5)
    rate = recipe.learning_rate * growth if choices.learning_rate is None else choices.learning_rate
    recipe = replace(recipe, sampling=sampling, batch_size=batch_size, learning_rate=rate, flip=not choices.no_flip)

    order = BatchOrder(examples, recipe, choices.seed)
    steps = choices.steps or order.steps_per_epoch * (choices.epochs or recipe.epochs or default_epochs(len(examples)))
    notes.append(
        f"Preset {preset}, RoI {config.head.pool} pool, {config.rpn.proposals} proposals, "
        f"up to {config.head.detections} detections. {steps} steps of {batch_size} images: "
        f"{steps / order.steps_per_epoch:.3g} epochs."
    )
    start = parent.files[WEIGHTS] if parent else sha256(choices.trunk_weights) if choices.trunk_weights else None
    return Plan(preset, config, recipe, order, steps, choices.seed, parent, start, notes)


def _parent(choices: ModelOptions) -> Manifest | None:
    if choices.init is None:
        return None
    try:
        parent = verify(choices.init)
    except BadVersionError as error:
        raise UserError(f"--init {choices.init}: {error}") from error
    if WEIGHTS not in parent.files or parent.provenance.preset not in PRESETS:
        raise UserError(f"--init {choices.init} cannot be trained further: it lacks {WEIGHTS} or a known preset.")
    if choices.preset not in (None, parent.provenance.preset):
        raise UserError(
            f"--init {choices.init} is a {parent.provenance.preset} model, not {choices.preset}. Drop --preset."
        )
    if choices.trunk_weights:
        raise UserError("--init brings its own trunk. Leave out --trunk-weights.")
    return parent
