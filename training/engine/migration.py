"""An earlier release's unfinished run keeps what its checkpoint fits. The rest of its plan follows today's rules."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from model import labels
from model.config import DetectorConfig
from training.datasets.records import Dataset
from training.engine.recipe import Recipe
from training.engine.run_folder import FORMAT
from training.options import ModelOptions

# What a run without --init recorded as its start: nothing in format 1, then that release's default model.
_DEFAULT_STARTS = {
    None,
    "42c232c0a27ca41bb01ee4312849d16bfabbe4c1caab7034e092041cbbc83e41",
    "633ef920ae75808f6bf4a7e84427f13a319c12e6f315aca93722e9f57fa4c9a1",
}


@dataclass(frozen=True)
class Begun:
    """From its run.json."""

    preset: str
    config: DetectorConfig
    classes: list[str]
    recipe: Recipe
    steps: int
    seed: int
    start: str | None
    format: int
    migrated: bool = False


def begun_earlier(stored: Any, choices: ModelOptions, dataset: Dataset, preset: str, start: str | None) -> Begun | None:
    """None unless `stored` is such a run's, for these classes and flags, and with this `start` of today's method.

    Releases read and split labels by different rules, so their fingerprints of the data cannot be compared.
    """
    try:
        begun = TypeAdapter(Begun).validate_python(stored)
    except ValidationError:
        return None
    config, recipe, tiling = begun.config, begun.recipe, begun.config.input.tiling
    starts = {start} if choices.init or choices.trunk_weights else {start, *_DEFAULT_STARTS}
    asked_and_used = [
        (preset, begun.preset),
        (begun.start in starts, True),
        (choices.seed, begun.seed),
        (choices.roi_pool, config.head.pool),
        (choices.encoder, config.encoder),
        (choices.dinov2, config.dinov2 is not None),
        (choices.image_size, config.input.long_side),
        (choices.stride, config.stride),
        (choices.anchor_sizes and set(choices.anchor_sizes), set().union(*config.rpn.anchor_sizes)),
        (choices.tile, tiling is not None),
        (choices.tile_scale, tiling and tiling.scale),
        (choices.batch_size, recipe.batch_size),
        (choices.learning_rate, recipe.learning_rate),
        (choices.no_flip, not recipe.flip),
        (choices.keep_classes, bool(recipe.only_classes)),
        (choices.unfreeze or None, recipe.trunk_from is not None),
        (choices.steps and choices.steps >= begun.steps, True),
    ]
    is_earlier = begun.format < FORMAT or (begun.format == FORMAT and begun.migrated)
    agrees = all(asked is None or asked == used for asked, used in asked_and_used)
    return begun if is_earlier and agrees and None not in labels.match(dataset.classes, begun.classes) else None
