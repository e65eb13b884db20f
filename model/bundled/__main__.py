"""`python -m model.bundled DIR`: build the default model as a version folder."""

import argparse
import signal
import sys
from pathlib import Path

from model import bundled, pretrained, runtime
from model.bundled import mask_head, template
from model.errors import UserError, run_command
from model.export import calibration
from model.files import require_writable, scratch_folder
from model.presets import DETR_TRUNK
from model.store.manifest import Int8


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the default model.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new folder, such as model-store/1")
    folder: Path = parser.parse_args().folder
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    require_writable(folder.absolute().parent, "the default model's home")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the scratch is removed
    trunk_file = pretrained.fetch(DETR_TRUNK)

    print("Building the SavedModel and its ONNX graphs.", flush=True)
    runtime.prepare()
    description = bundled.description()
    with scratch_folder(folder.absolute().parent) as scratch:
        empty = template.unpack(bundled.TEMPLATE, scratch)
        shapes = {name: stored.shape for name, stored in empty.tensors.items()}
        trunk = pretrained.trunk_state(trunk_file, DETR_TRUNK.prefix, shapes)
        draft = template.fill(scratch, empty, trunk | pretrained.read_safetensors(bundled.HEADS) | mask_head.shipped())
        has_int8 = draft.add_int8(calibration.read(bundled.CALIBRATION)) is not None
        draft.seal(description, Int8.model_validate_json(bundled.INT8_RECORD.read_bytes()) if has_int8 else None)
        scratch.rename(folder)
    print(f"Built {folder}.")


if __name__ == "__main__":
    run_command(main)
