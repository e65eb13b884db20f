"""`rcnn_serve.evaluate` and `python -m training.evaluate`: score a stored version on labelled photos."""

import argparse
import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_args

from model import extras, labels, runtime
from model.errors import UserError, run_command
from model.inference import loading, sizes
from model.inference.backend import BackendChoice, PrecisionChoice
from model.inference.filtering import Threshold, checked_filter, parse_threshold
from model.outputs import guard
from model.store.locate import locate
from training.datasets.arguments import DataKeywords, add_data_arguments, data_keywords

if TYPE_CHECKING:
    from training.evaluation.scores import Evaluation

_REPORT = "report.html"


@contextlib.contextmanager
def _as_user_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(str(error)) from error


@_as_user_errors()
def evaluate(
    data: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    model: str | Path | None = None,
    *,
    name: str | None = None,
    split: str | None = None,
    threshold: Threshold = None,
    image_size: int | None = None,
    tile: bool | None = None,
    masks: bool = False,
    out: str | Path | None = None,
    backend: BackendChoice = "auto",
    precision: PrecisionChoice = "auto",
    **reading: Unpack[DataKeywords],
) -> "Evaluation":
    """Score a model on labelled photos, as `rcnn-serve evaluate` does. It needs the `[train]` extra.

    Args:
        data: A folder, a zip, a `data.yaml` or one label file, or a list of them to read as one.
        model: A store, a version's folder, a run's `path`, or "default". Without it, the live version of
            `./model-store`, or else the default model.
        name: The model's name in the store.
        split: "train", "val", "test" or "all". Without it, `val`; or in data that has no splits, every photo that
            the model did not train on.
        threshold: For precision and recall, in place of the model's recommended thresholds: a number, or a dict by
            class name. It does not change AP.
        image_size: The long side of the model's input, in place of the one that it was trained for.
        tile: Whether to search large photos in tiles too. Without it, as the model was trained.
        masks: Whether to score the model's masks too, against the labels' outlines.
        out: A folder to write `report.html` into, with the mistakes and the worst photos. No file is replaced.
        backend: "onnx" or "tensorflow". "auto" chooses as the service would.
        precision: "float32", "float16" or "int8". "auto" chooses as the service would.
        **reading: How to read the data, as the command's flags: `format`, `unlabelled`, `exclude`, `encoding`,
            `box_format`, `yolo_rows`, `accept_unreviewed`, `rename={"OLD": "NEW"}` and `drop=["CLASS"]`.

    Returns:
        The scores. `map50` and `map` are the means over the classes. `classes` and `sizes` hold `boxes`, `ap50`, `ap`,
        `precision` and `recall` for each class and each size of object, and `to_pandas()` has the former as a table.
        With `masks`, `mask_map50` and `mask_map` are those of the masks, and the table has them for each class.
        `images` counts the scored photos, and `report` is the report's path. A notebook shows the scores as tables.

    Raises:
        UserError: If the data, the model or an argument cannot be used. The message says why.

    Example:
        ```python
        from rcnn_serve import evaluate

        scores = evaluate("my-test", model="model-store", out="my-report")
        print(scores.map50, scores.classes["helmet"].recall, scores.sizes["small"].recall)
        scores.to_pandas().sort_values("ap50")
        ```
    """
    extras.require("train", "evaluate()")
    from training.console import say
    from training.datasets.load import load_reviewed
    from training.datasets.selection import for_scoring, select
    from training.evaluation import scores, stored_version

    runtime.prepare()
    wanted = checked_filter(threshold, None, ())
    if image_size is not None:
        sizes.checked_size(image_size)
    for keyword, value, choice in (("backend", backend, BackendChoice), ("precision", precision, PrecisionChoice)):
        if value not in get_args(choice):
            raise UserError(f"{keyword} must be one of {', '.join(get_args(choice))}, not {value!r}.")
    report = None if out is None else Path(out, _REPORT)
    if report:
        guard.claim(report.parent, [_REPORT])
    folder, stored = locate(model, name)
    if masks:
        stored.require_masks()
    manifest = sizes.resized(stored, image_size, tile)
    thresholds = dict(zip(manifest.classes, wanted.thresholds(manifest).tolist(), strict=True))
    served = manifest.model_copy(update={"class_thresholds": thresholds})

    dataset = load_reviewed(data, **reading)
    samples, trained_on, left_out, note = select(dataset, split, [manifest.provenance])
    if masks and not any(sample.outlines for sample in samples):
        raise UserError("The photos to score have no outlines to compare masks with. Label some, or leave out --masks.")
    known = labels.match(dataset.classes, manifest.classes)
    unknown = [label for label, index in zip(dataset.classes, known, strict=True) if index is None]
    if unknown == dataset.classes:
        raise UserError(
            f"The model knows none of the data's classes ({', '.join(unknown[:10])}). It knows "
            f"{', '.join(manifest.classes[:10])}. Give them the model's names with --rename OLD=NEW."
        )
    if unknown:
        say(f"The model does not know these classes, which score zero: {', '.join(unknown)}. See --rename and --drop.")
    dataset = for_scoring(dataset, samples)
    if dataset.problems:
        say(f"Problems in the data: {len(dataset.problems)}. `rcnn-serve check` lists them.")
    say(note)

    spec = manifest.config.input
    loaded = loading.load(folder, stored, backend, precision, "auto", spec)
    size = f" at {spec.long_side} px{' on tiles' if spec.tiling else ''}" if manifest is not stored else ""
    subject = f"{folder}{size}, with {loaded.name} in {loaded.precision}."
    say(f"{subject} {loaded.reason}")
    found = stored_version.predict(loaded.backend, spec, manifest.classes, dataset, samples, "Scoring", masks)
    scored = scores.score(samples, found, dataset.classes).served_by(served)
    result = scores.Evaluation(**vars(scored), trained_on=trained_on, left_out=left_out, report=report)
    if report:
        from training.reporting.report import Report

        guard.write(report, Report(dataset, scores=result, notes=[f"The model is {subject}", note]).html().encode())
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description="Score a stored version.")
    parser.add_argument(
        "--model", metavar="STORE|VERSION_DIR", help="or `default` (default: ./model-store, or else the default model)"
    )
    parser.add_argument("--name", help="the model's name in the store")
    add_data_arguments(parser)
    parser.add_argument(
        "--split",
        metavar="NAME",
        help="train, val, test or all (default: val; with no splits, the photos that the model did not train on)",
    )
    parser.add_argument(
        "--threshold",
        action="append",
        default=[],
        metavar="[CLASS=]X",
        help="for precision and recall (default: the recommended ones)",
    )
    parser.add_argument(
        "--image-size",
        type=int,
        metavar="N",
        help=f"the long side, {sizes.SMALLEST} to {sizes.LARGEST} (default: the version's)",
    )
    parser.add_argument(
        "--tile", action=argparse.BooleanOptionalAction, help="also search large images in tiles (default: as trained)"
    )
    parser.add_argument("--masks", action="store_true", help="also score the masks against the labels' outlines")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"also write DIR/{_REPORT}, with the worst images")
    parser.add_argument("--backend", choices=get_args(BackendChoice), default="auto", help="auto: as the service would")
    parser.add_argument("--precision", choices=get_args(PrecisionChoice), default="auto")
    arguments = parser.parse_args()
    extras.require("train")

    from training.console import console, say
    from training.reporting import verdict

    console.stderr = arguments.json
    arguments.threshold = parse_threshold(arguments.threshold)
    flags = ("model", "name", "split", "threshold", "image_size", "tile", "masks", "out", "backend", "precision")
    result = evaluate(arguments.data, **{flag: getattr(arguments, flag) for flag in flags}, **data_keywords(arguments))
    if arguments.json:
        print(json.dumps(result.to_json()))
    else:
        result.show()
        say("\n".join(verdict.sentences(result)))
    if result.report:
        say(f"Report: {result.report}")


if __name__ == "__main__":
    run_command(main)
