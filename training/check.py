"""`python -m training.check`: count a dataset, and list what is wrong with it."""

import argparse
import json
from dataclasses import asdict

from model.errors import UserError, run_command
from model.presets import PRESETS
from training import options
from training.datasets.arguments import add_data_arguments, dataset_from


def main() -> None:
    parser = argparse.ArgumentParser("python -m training.check", description="Check a dataset. Changes nothing.")
    add_data_arguments(parser)
    parser.add_argument("--image-size", type=options.bounded(int, 64, 4096), metavar="N", help="as for training.run")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    arguments = parser.parse_args()
    options.require_train_extra()

    from training.datasets.records import Problem
    from training.planning import sizing
    from training.reporting import dataset_summary

    try:
        dataset = dataset_from(arguments)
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
        overrides = sizing.Overrides(image_size=arguments.image_size)
        config, _ = sizing.fit_geometry(PRESETS["default"].config, dataset.splits["train"], overrides, adapt=True)
        dataset.problems += dataset_summary.too_small(dataset, config.input)
    if arguments.json:
        print(json.dumps(dataset_summary.to_json(dataset)))
    else:
        dataset_summary.show(dataset, every_problem=True)
    if obstacle:
        raise UserError(obstacle)


if __name__ == "__main__":
    run_command(main)
