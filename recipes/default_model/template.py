"""`python -m recipes.default_model.template DIR`: make the template again for the heads and description in DIR."""

import argparse
import tempfile
from pathlib import Path

from model import bundled, pretrained, runtime
from model.bundled import template
from model.errors import run_command
from model.export.draft import Draft
from model.imaging import views
from model.store.manifest import Description


def export(source: Path, folder: Path) -> Draft:
    """The default model in float32, as TensorFlow builds it."""
    from model.export.version import start_draft
    from model.network.detector import Detector
    from recipes.default_model.features import frozen_state

    description = Description.model_validate_json((source / bundled.DESCRIPTION.name).read_bytes())
    state = frozen_state(Detector(description.config, len(description.classes)))
    for file in (bundled.HEADS, bundled.MASK_HEAD):
        state |= pretrained.read_safetensors(source / file.name)
    example = views.decode_for(description.config.input, bundled.PHOTO.read_bytes())
    draft = start_draft(state, description.config, len(description.classes), example, folder)
    draft.seal(description)
    return draft


def write(source: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        export(source, Path(folder))
        template.pack(Path(folder), source / bundled.TEMPLATE.name)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the default model's template.")
    parser.add_argument("source", type=Path, metavar="DIR", help="such as model/bundled")
    source = parser.parse_args().source
    runtime.prepare()
    write(source)


if __name__ == "__main__":
    run_command(main)
