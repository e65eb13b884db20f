"""`python -m training.evaluate`: score a stored version on a split."""

import argparse
import json
from pathlib import Path

from model import runtime
from model.errors import UserError, run_command
from model.store.manifest import BadVersionError, verify
from training import options
from training.datasets.arguments import add_data_arguments, dataset_from


def main() -> None:
    parser = argparse.ArgumentParser("python -m training.evaluate", description="Score a stored version.")
    parser.add_argument("--model", type=Path, required=True, metavar="VERSION_DIR", help="such as model-store/3")
    add_data_arguments(parser)
    parser.add_argument("--split", default="val", metavar="NAME", help="train, val or test (default: val)")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    arguments = parser.parse_args()
    options.require_train_extra()
    runtime.prepare()

    from training.console import Bar, console, say
    from training.datasets.text import split_named_in
    from training.evaluation import scores, stored_version

    console.stderr = arguments.json
    try:
        manifest = verify(arguments.model)
    except BadVersionError as error:
        raise UserError(f"{arguments.model}: {error}") from error
    dataset = dataset_from(arguments)
    samples = dataset.splits.get(split_named_in(arguments.split) or "")
    if samples is None:
        raise UserError(f"{arguments.data} has no split {arguments.split}. It has: {', '.join(dataset.splits)}.")
    unknown = [name for name in dataset.classes if name not in manifest.classes]
    if unknown == dataset.classes:
        raise UserError(
            f"The model knows none of the data's classes ({', '.join(unknown[:10])}). Names must match exactly."
        )
    if unknown:
        say(f"The model does not know these classes, which score zero: {', '.join(unknown)}.")
    if dataset.problems:
        say(f"The data has {len(dataset.problems)} problems; `python -m training.check` lists them.")

    with Bar("Scoring", len(samples)) as bar:
        result = scores.score(
            samples, stored_version.predict(arguments.model, manifest, dataset, samples, bar.advance), dataset.classes
        )
    if arguments.json:
        print(json.dumps(result.to_json()))
    else:
        result.show()


if __name__ == "__main__":
    run_command(main)
