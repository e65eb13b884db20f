"""`python -m model.bundled DIR`: build the default model as a version folder."""

import argparse
import shutil
from pathlib import Path

from model import bundled, pretrained, runtime
from model.errors import UserError, run_command
from model.files import scratch_name
from model.imaging import views
from model.presets import DETR_TRUNK
from model.store.manifest import Description, Int8


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the default model.")
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new folder, such as model-store/1")
    folder: Path = parser.parse_args().folder
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Name a new folder.")
    trunk_file = pretrained.fetch(DETR_TRUNK)

    print("Building the SavedModel and its ONNX graphs.", flush=True)
    runtime.prepare()
    from model.export import calibration
    from model.export.version import Draft
    from model.network.detector import Detector

    description = Description.model_validate_json(bundled.DESCRIPTION.read_bytes())
    shapes = Detector(description.config, len(description.classes)).weight_shapes()
    state = pretrained.trunk_state(trunk_file, DETR_TRUNK.prefix, shapes) | pretrained.read_safetensors(bundled.HEADS)
    scratch = scratch_name(folder.absolute())
    try:
        photo = views.decode_for(description.config.input, bundled.PHOTO.read_bytes())
        draft = Draft(state, description.config, len(description.classes), photo, scratch)
        has_int8 = draft.add_int8(calibration.read(bundled.CALIBRATION)) is not None
        draft.seal(description, Int8.model_validate_json(bundled.INT8_RECORD.read_bytes()) if has_int8 else None)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    print(f"Built {folder}.")


if __name__ == "__main__":
    run_command(main)
