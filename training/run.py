"""`python -m training.run`, and `rcnn_serve.train`: train a Faster R-CNN on labelled images, and publish it."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from model import extras, runtime
from model.errors import UserError, run_command
from model.files import require_writable
from training.datasets.arguments import DataKeywords, data_keywords
from training.options import NAMES, Options, flag_of, run_parser

if TYPE_CHECKING:
    from training.trainer import Run

Data = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def train(data: Data, **options: Any) -> "Run":
    """Train a model on labelled images, and publish it if it may replace the live one.

    It does what `rcnn-serve train` does. After Ctrl-C, the same call goes on from where it stopped.

    Args:
        data: A folder of images and their labels, a zip, a `data.yaml` or one label file. Several are read as one.
        **options: The command's flags as keywords, such as `store="model-store"`, `time_limit=5` or `dinov2=False`.

    Returns:
        The run, with its version, scores and report. A model that the gate holds back is no error: its `version` is
        None. As the last value of a notebook's cell, a run shows its report.

    Raises:
        UserError: The data or an option is wrong. The message says how.

    Example:
        >>> run = train("my-photos", time_limit=5)
        >>> run.version, run.scores.map50
        (2, 0.93)
    """
    reading: Any = {name: value for name, value in options.items() if name in DataKeywords.__annotations__}
    if unknown := sorted(options.keys() - NAMES - reading.keys()):
        raise UserError(f"train() has no option {unknown[0]!r}. It takes the flags of `rcnn-serve train --help`.")
    try:
        run = _run(data, reading, Options.of(options))
    except UserError as error:
        if error.exit_code == 128 + signal.SIGINT:  # so that it also ends a loop that goes on after errors
            raise KeyboardInterrupt(str(error)) from None
        raise
    except OSError as error:
        raise UserError(str(error)) from error
    if run.refusal:
        from training.console import say

        say(str(run.refusal))
    return run


def main() -> None:
    parser = run_parser()
    flags = parser.parse_args()
    # As a container's first process, this one would otherwise ignore SIGTERM until the steps begin.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    data = flags.data or (Path("data") if Path("data").is_dir() and any(Path("data").glob("[!.]*")) else None)
    if data is None:
        flags.image_size, flags.epochs = flags.image_size or 320, flags.epochs or 6
    try:
        options = Options.of(vars(flags), flag_of)
    except UserError as error:
        parser.error(str(error))
    if refusal := _run(data, data_keywords(flags), options).refusal:
        raise refusal


def _run(data: Data | None, reading: DataKeywords, options: Options) -> "Run":
    """Without `data`, the demo. What can be refused is refused before the seconds that importing TensorFlow takes."""
    started = time.monotonic()
    extras.require("train")
    runtime.prepare()
    runtime.compile_sooner()

    from model.store.arguments import open_to_publish
    from model.store.versions import open_model
    from training.console import say
    from training.datasets import demo
    from training.datasets.load import load_reviewed
    from training.engine.job import place_in_job
    from training.reporting import dataset_summary

    output, is_demo, writes = options.output, data is None, place_in_job().number == 0
    store = (open_to_publish if writes else open_model)(output.store, output.name)
    if writes:
        require_writable(output.run_dir or Path("runs"), "the run folder", "--run-dir")
    if data is None:
        say("No --data, and no ./data folder: this is a demo on generated shapes. It takes about two minutes.")
        demo.generate(data := runtime.cache_folder() / "shapes")
    dataset = load_reviewed(data, **reading)
    if obstacle := dataset_summary.obstacle(dataset):
        dataset_summary.show(dataset, every_problem=False)
        raise UserError(obstacle)

    from training import trainer

    return trainer.run(dataset, store, options, started, is_demo)


if __name__ == "__main__":
    # An orderly exit would wait for TensorFlow's threads, which may hang on a stuck disk or a lost worker.
    try:
        run_command(main)
    except SystemExit as request:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(request.code or 0))
