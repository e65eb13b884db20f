"""`python -m training.check`: count a dataset, and list what is wrong with it."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from model import extras
from model.errors import UserError, run_command
from model.outputs import guard
from model.outputs.own_files import SHEETS_INDEX
from model.presets import PRESETS
from model.store.arguments import add_store_arguments
from model.store.replacement import live_model
from model.store.versions import open_model
from training import options
from training.datasets.arguments import add_data_arguments, data_keywords


def main() -> None:
    parser = argparse.ArgumentParser(description="Check a dataset, and leave it as it is.")
    add_data_arguments(parser)
    add_store_arguments(parser, "where a run would publish, which decides what it holds out")
    parser.add_argument("--image-size", type=options.bounded(int, 64, 4096), metavar="N", help="as for train")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--export", type=Path, metavar="FILE.json", help="write what was read as a new COCO file")
    parser.add_argument("--draw", type=Path, metavar="DIR", help="write contact sheets with the boxes and outlines")
    arguments = parser.parse_args()
    extras.require("train")
    if arguments.export:
        guard.claim(arguments.export)
    if arguments.draw:
        guard.claim(arguments.draw, [SHEETS_INDEX])
    store = open_model(arguments.store, arguments.name)
    live = live_model(store)

    from training.console import say
    from training.datasets.export import export
    from training.datasets.load import load
    from training.datasets.records import Problem
    from training.evaluation.gate import Gate
    from training.evaluation.split import split_for_run
    from training.inputs import sizing
    from training.reporting import contact_sheets, dataset_summary

    try:
        dataset = split_for_run(load(arguments.data, **data_keywords(arguments)), live)
    except UserError as error:
        if arguments.json:
            print(
                json.dumps(
                    {"classes": [], "splits": {}, "problems": [asdict(Problem("unusable", ".", None, str(error)))]}
                )
            )
        raise
    if obstacle := dataset_summary.obstacle(dataset):
        dataset.problems.append(Problem("unusable", ".", None, obstacle))
    else:
        choices = options.ModelOptions(image_size=arguments.image_size)
        spec, _ = sizing.fit_input(PRESETS["default"].config.input, dataset.splits["train"], choices)
        dataset.problems += dataset_summary.too_small(dataset, spec)
    written = []
    if arguments.export:
        export(dataset, arguments.export)
        written.append(f"Wrote {arguments.export}. Its file names start from {dataset.root}.")
    if arguments.draw:
        written.append(f"Wrote {contact_sheets.draw_sheets(dataset, arguments.draw)} sheets into {arguments.draw}.")
    if arguments.json:
        print(json.dumps(dataset_summary.to_json(dataset)))
    else:
        dataset_summary.show(dataset, every_problem=True)
        if not obstacle:
            Gate(store, dataset, dataset.splits.get("val", [])).announce(dataset.classes)
        for line in written:
            say(line)
    if obstacle:
        raise UserError(obstacle)


if __name__ == "__main__":
    run_command(main)
