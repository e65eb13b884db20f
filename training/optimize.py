"""Internal: the work of `store optimize`, which writes a stored version again, with ONNX graphs and masks."""

import argparse
from pathlib import Path

from model import bundled, extras, runtime
from model.bundled import mask_head
from model.errors import UserError, run_command
from model.imaging import views
from model.store import weights
from model.store.manifest import FORMAT, ONNX_FILES, Int8, verify
from training.datasets.arguments import add_data_arguments, dataset_from


def main() -> None:
    parser = argparse.ArgumentParser(description="Copy a version, with ONNX graphs.")
    parser.add_argument("version", type=Path, metavar="VERSION_DIR")
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    add_data_arguments(parser, required=False)
    arguments = parser.parse_args()
    extras.require("train")
    runtime.prepare()
    manifest = verify(arguments.version)
    state = weights.read(arguments.version, manifest)
    config, state = mask_head.added(manifest.config, state, mask_head.best_for(state))
    is_current = manifest.format == FORMAT and config == manifest.config
    if not arguments.data and is_current and ONNX_FILES["float32"] in manifest.files:
        raise UserError("It has an ONNX graph already. For an int8 one, give images to calibrate it on: --data DIR.")
    if not arguments.data and ONNX_FILES["int8"] in manifest.files:
        raise UserError("The copy would be slower without int8. Give images to calibrate that on: --data DIR.")
    dataset = dataset_from(arguments) if arguments.data else None

    from model.export.version import start_draft
    from training.console import say
    from training.evaluation import int8_trial

    example = views.decode_for(config.input, bundled.PHOTO.read_bytes())  # an older version's may be the user's photo
    draft = start_draft(state, config, len(manifest.classes), example, arguments.out)
    if dataset:
        record = int8_trial.add_int8(draft, dataset)
    else:
        record = Int8(verdict="int8 is left out: `store optimize` had no images (--data) to calibrate it on.")
        say(record.verdict)
    if config.masks and not manifest.has_masks:
        say("The copy gives masks too.")
    draft.seal(manifest.model_copy(update={"config": config}), record)


if __name__ == "__main__":
    run_command(main)
