"""`rcnn-serve audit`: list the labels most likely to be wrong, as JSON lines, worst first. It changes no label."""

import argparse
import json
import shlex
from pathlib import Path

from model import extras, runtime
from model.errors import run_command
from model.files import require_writable
from model.outputs import guard
from training import options
from training.datasets.arguments import add_data_arguments, data_keywords

_PAGE = "audit.html"


def main() -> None:
    parser = argparse.ArgumentParser(
        description="List the labels most likely to be wrong: a JSON line each, worst first."
    )
    add_data_arguments(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"also write {_PAGE} there, with a crop of each doubt")
    options.add_flags(parser, options.ModelOptions, ["image_size", "steps", "no_flip", "seed"])
    arguments = parser.parse_args()
    choices = options.Options.of(vars(arguments), options.flag_of).model
    extras.require("train")
    runtime.prepare()
    runtime.compile_sooner()
    require_writable(runtime.cache_folder(), "the cache", "XDG_CACHE_HOME")
    if arguments.out:
        guard.claim(arguments.out, [_PAGE])

    from training.console import console, say
    from training.datasets.load import load_reviewed

    console.stderr = True
    dataset = load_reviewed(arguments.data, **data_keywords(arguments))

    from training.curation import doubts, doubts_page, quick_model

    found = doubts.find(dataset.samples, quick_model.held_out_detections(dataset, choices), dataset.classes)
    doubts.remember(dataset.root, found)
    if arguments.out:
        guard.write(arguments.out / _PAGE, doubts_page.render(dataset.name, dataset.root, found).encode())
    for doubt in found:
        print(json.dumps(doubt.to_dict() | {"image": str(dataset.root / doubt.image)}), flush=True)
    say(f"Doubts: {len(found):,}, in {len(dataset.samples):,} photos.")
    if found and not dataset.root.is_relative_to(runtime.cache_folder()):
        say(f"To go through them: rcnn-serve label {shlex.quote(str(dataset.root))}")


if __name__ == "__main__":
    run_command(main)
