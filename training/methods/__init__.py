"""The two ways to train. A run chooses one here, and nothing after that asks which it is."""

from dataclasses import replace

from model.config import DetectorConfig
from model.errors import UserError
from model.presets import DEFAULT, PRESETS
from training.methods.classic import Classic
from training.methods.method import Method
from training.methods.parent import find_parent
from training.methods.transfer import Transfer
from training.options import ModelOptions

__all__ = ["Classic", "Method", "Transfer", "method_for"]


def method_for(choices: ModelOptions, begun: DetectorConfig | None = None) -> Method:
    """`begun` is the network of an unfinished run that goes on."""
    parent = find_parent(choices)
    preset = parent.model.provenance.preset if parent else choices.preset or "default"
    if PRESETS[preset].trunk is None and not (parent or choices.trunk_weights):
        raise UserError(
            f"The preset {preset} starts from a torchvision checkpoint. Run `rcnn-serve convert "
            f"{'coco-v2' if preset.endswith('v2') else 'coco'}`, then pass that version to --init."
        )
    network = replace(parent.model.config, kept=()) if parent else PRESETS[preset].config
    if parent is None and network == DEFAULT:  # from random weights, the plain neck and head learn sooner
        network = DetectorConfig()
    if begun and begun.neck != network.neck and not choices.init:  # format 1 started from no default model
        network, parent = begun, None
    return (Transfer if network.neck == "context" else Classic)(choices, preset, network, parent)
