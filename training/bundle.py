"""For maintainers: `python -m training.bundle VERSION_DIR` makes a trained version the default model."""

import argparse
from pathlib import Path

import numpy as np
import safetensors.numpy

from model import bundled, pretrained
from model.errors import UserError, run_command
from model.presets import DETR_TRUNK
from model.store.manifest import WEIGHTS, Description, verify


def main() -> None:
    parser = argparse.ArgumentParser("python -m training.bundle", description="Replace the default model.")
    parser.add_argument("version", type=Path, metavar="VERSION_DIR")
    version = parser.parse_args().version
    manifest = verify(version)
    state = pretrained.read_safetensors(version / WEIGHTS)
    shapes = {name: value.shape for name, value in state.items()}
    trunk = pretrained.trunk_state(pretrained.fetch(DETR_TRUNK), DETR_TRUNK.prefix, shapes)
    if not all(np.array_equal(value, state[name]) for name, value in trunk.items()):
        raise UserError(f"The trunk of {version} was trained, and only a frozen one can be left out of the bundle.")

    heads = {name: value.astype(np.float16) for name, value in state.items() if name not in trunk}
    bundled.HEADS.write_bytes(safetensors.numpy.save(heads))
    description = Description(**{name: getattr(manifest, name) for name in Description.model_fields})
    description.provenance.origin = "bundled"
    bundled.DESCRIPTION.write_text(description.model_dump_json(indent=1) + "\n")
    print(f"Wrote {bundled.HEADS} ({bundled.HEADS.stat().st_size / 1e6:.1f} MB) and {bundled.DESCRIPTION}.")


if __name__ == "__main__":
    run_command(main)
