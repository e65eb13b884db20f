"""The trained model that a run starts from: the version of --init, the default model, or none."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from model import bundled, pretrained
from model.bundled import mask_head
from model.errors import UserError
from model.files import sha256
from model.presets import DETR_TRUNK, PRESETS
from model.store import weights
from model.store.locate import locate
from model.store.manifest import Description, Manifest
from training.options import ModelOptions


@dataclass(frozen=True)
class Parent:
    model: Description
    digest: str  # SHA-256 of its weights' file
    stored: tuple[Path, Manifest] | None = None  # None for the default model's bundled layers
    heads: Path = bundled.HEADS  # those layers

    def weights(self) -> dict[str, np.ndarray]:
        if self.stored:
            return weights.read(*self.stored)
        return {name: value.astype(np.float32) for name, value in pretrained.read_safetensors(self.heads).items()}

    @cached_property
    def mask_head(self) -> dict[str, np.ndarray]:
        """The weights of the one that its children get, if any."""
        if self.stored:
            return mask_head.best_for(self.weights())
        return mask_head.shipped() if self.model.config.masks else {}


def find_parent(choices: ModelOptions) -> Parent | None:
    if choices.init:
        return _stored(choices.init, choices)
    # The default model's layers have learnt to read one trunk.
    if choices.preset in (None, "default") and not (
        choices.trunk_weights and sha256(choices.trunk_weights) != DETR_TRUNK.sha256
    ):
        return Parent(bundled.description(), sha256(bundled.HEADS))
    if choices.keep_classes:
        raise UserError("--keep-classes needs a model that has classes. Name one with --init.")
    return None


def _stored(init: Path, choices: ModelOptions) -> Parent:
    try:
        folder, manifest = locate(init)
        digest = manifest.files[weights.file_of(manifest)]
    except UserError as error:
        raise UserError(f"--init: {error}") from error
    preset = manifest.provenance.preset
    if preset not in PRESETS:
        raise UserError(f"--init {init} cannot be trained further: its preset {preset} is not known.")
    if choices.preset not in (None, preset):
        raise UserError(f"--init {init} is a {preset} model, not {choices.preset}. Drop --preset.")
    if choices.trunk_weights:
        raise UserError("--init brings its own trunk. Leave out --trunk-weights.")
    return Parent(manifest, digest, (folder, manifest))
