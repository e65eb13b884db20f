"""Internal. `python -m training.compare DIR DIR` does the work of `rcnn-serve store compare`."""

import argparse
import itertools
import os
from pathlib import Path
from typing import TYPE_CHECKING

from model import extras, labels, runtime
from model.errors import UserError, run_command
from model.imaging import search
from model.imaging.images import ImageError
from model.outputs import guard
from model.store.manifest import SELF_TEST_IMAGE, BadVersionError, Provenance
from training.datasets.arguments import add_data_arguments, data_keywords

if TYPE_CHECKING:
    from training.datasets.records import Dataset, Sample


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("rcnn-serve store compare A B")
    parser.add_argument("versions", type=Path, nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--title", action="append", dest="titles", required=True, help=argparse.SUPPRESS)
    add_data_arguments(parser, required=False)
    parser.add_argument("--split")
    parser.add_argument("--out", type=Path)
    return parser


def _choose_images(
    arguments: argparse.Namespace, models: list[Provenance]
) -> "tuple[list[tuple[str, Path]], tuple[Dataset, list[Sample]] | None, str]":
    """Each image's name and file, their labels if there are any, and a sentence on where they came from."""
    from training.datasets.load import load_reviewed
    from training.datasets.selection import for_scoring, select

    if arguments.data is None:
        versions = zip(arguments.titles, arguments.versions, strict=True)
        files = [(f"The self-test image of {title}", folder / SELF_TEST_IMAGE) for title, folder in versions]
        return files, None, "Without --data, only the two self-test images are compared."
    keywords = data_keywords(arguments)
    try:
        dataset = load_reviewed(arguments.data, **keywords)
    except UserError as error:
        if (
            arguments.format
            or arguments.split
            or arguments.rename
            or arguments.drop
            or not all(path.is_dir() for path in arguments.data)
        ):
            raise
        notes = [str(error)]
        found = [p for p in search.find(map(str, arguments.data), notes.append, notes.append) if not search.is_video(p)]
        if not found:
            raise
        root = os.path.commonpath([os.path.abspath(path) for path in arguments.data])
        files = [(os.path.relpath(path, root), Path(path)) for path in found]
        return files, None, "\n".join([*notes, "The images are compared without labels, so there are no scores."])
    samples, *_, note = select(dataset, arguments.split, models)
    dataset = for_scoring(dataset, samples)
    if dataset.problems:
        note += f" Problems in the data: {len(dataset.problems)}. `rcnn-serve check` lists them."
    return [(sample.name, dataset.root / sample.name) for sample in samples], (dataset, samples), note


def _free_name() -> Path:
    names = (Path(f"compare{f'-{number}' if number > 1 else ''}.html") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def main() -> None:
    arguments = _parser().parse_args()
    extras.require("train")
    runtime.prepare()

    from training.console import Bar, say, show_table
    from training.evaluation.comparison import Comparison, Contender
    from training.reporting import comparison as report

    out = arguments.out or _free_name()
    guard.claim(out)
    contenders = []
    for title, folder in zip(arguments.titles, arguments.versions, strict=True):
        try:
            contenders.append(Contender(title, folder))
        except BadVersionError as error:
            raise UserError(f"Cannot run {title}. {error}") from error
    files, labelled, note = _choose_images(arguments, [each.manifest.provenance for each in contenders])
    notes, comparison = [note], Comparison(contenders[0], contenders[1])
    with Bar("Comparing", len(files)) as bar:
        for name, file in files:
            try:
                comparison.add(name, file)
            except (ImageError, OSError) as error:
                if labelled:
                    raise UserError(f"{file} could be read when the data was checked, but not now: {error}") from error
                notes.append(f"Skipped: {name} {error}")
            bar.advance()
    if not comparison.agreement.images:
        where = " or ".join(map(str, arguments.data or arguments.versions))
        raise UserError("\n".join([f"No image in {where} can be read.", *notes[1:11]]))

    tables = [report.agreement_table(comparison), report.speed_table(comparison)]
    if labelled:
        dataset, samples = labelled
        tables.insert(0, report.accuracy_table(comparison, samples, dataset.classes))
        labelled_classes = [name for name in dataset.classes if name not in dataset.empty_classes]
        for each in contenders:
            if unknown := [name for name in labelled_classes if labels.find(name, each.manifest.classes) is None]:
                notes.append(f"These classes score zero for {each.title}, which lacks them: {', '.join(unknown)}.")
    report.write_page(out, comparison, notes, tables)
    say("\n".join(notes))
    for caption, table in tables:
        say(f"\n{caption}")
        show_table(*table)
    say(f"The images where they differ most: {out}")


if __name__ == "__main__":
    run_command(main)
