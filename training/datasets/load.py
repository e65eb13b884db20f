"""Finding a dataset's format, reading it, and remarking on the whole."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Unpack

from pydantic import ValidationError

from model import labels
from model.errors import UserError
from training.datasets import classes, corrections, formats, renaming, rivals, splits
from training.datasets.arguments import DataKeywords
from training.datasets.assembly import Inspected, assemble
from training.datasets.folder import Folder, suffix
from training.datasets.merging import merge
from training.datasets.model_labels import ModelLabels
from training.datasets.records import Choices, Dataset, DatasetError, Findings, NoLabelsError, Problem
from training.datasets.records import count_boxes as count_boxes
from training.datasets.renaming import rare_classes as rare_classes
from training.datasets.sources import open_folder
from training.datasets.split_names import split_named_in
from training.datasets.text import UNDECODED

Data = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_REASONS = 10


def load(data: Data, **keywords: Unpack[DataKeywords]) -> Dataset:
    """With the splits that it states. `data` is a folder, a zip, a YAML file or one label file, or several as one."""
    choices = checked_choices(keywords)
    try:
        paths = [Path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    except TypeError:
        paths = []
    if not paths:
        raise UserError(f"The data must be a path or a list of paths, not {data!r:.80}.")
    if len(choices.format) not in (0, 1, len(paths)):
        raise UserError(f"--format is given {len(choices.format)} times. Give it once, or once for each --data.")
    sources = dict.fromkeys(zip(paths, itertools.cycle(choices.format or [""])))
    inspected: Inspected = {}
    dataset = merge([_read(root, label_format, choices, inspected) for root, label_format in sources])
    dataset = splits.settle(renaming.apply(dataset, choices.rename, choices.drop))
    empty = dict.fromkeys(dataset.empty_classes)
    dataset.empty_classes = [name for name in empty if labels.find(name, dataset.classes) is None]
    dataset.problems += classes.look_alikes(dataset)
    return dataset


def load_reviewed(data: Data, **keywords: Unpack[DataKeywords]) -> Dataset:
    """To train on or to score by, so a model's own boxes are refused."""
    dataset = load(data, **keywords)
    if dataset.unreviewed and not keywords.get("accept_unreviewed"):
        where = f"{dataset.title}: " if len(dataset.sources) == 1 else ""
        raise UserError(f"{where}{dataset.unreviewed[0]} To use them as they are, pass --accept-unreviewed.")
    return dataset


def checked_choices(keywords: DataKeywords) -> Choices:
    try:
        choices = Choices.model_validate({name: value for name, value in keywords.items() if value is not None})
        b"\xff ".decode(choices.encoding or "utf-8", "replace")
    except ValidationError as error:
        first = error.errors()[0]
        cause = "There is no such keyword" if first["type"] == "extra_forbidden" else first["msg"]
        raise UserError(f"{first['loc'][0]}={first['input']!r:.80}: {cause}.") from None
    except (LookupError, ValueError):
        raise UserError(f"{keywords.get('encoding')!r} is no known encoding. Try gbk, cp1251 or cp1252.") from None
    if unknown := set(choices.format) - set(formats.names()):
        raise UserError(f"{min(unknown)!r} is no format. Choose one of: {', '.join(formats.names())}.")
    return choices


def uncorrected(folder: Folder) -> Dataset | None:
    """What a folder holds beside the labels that were confirmed in `rcnn-serve label`, if anything."""
    rest = folder.without(corrections.confirmed_files(folder))
    with contextlib.suppress(NoLabelsError):
        return _read_as_stated(folder.root, rest, next(iter(folder.choices.format), None), {})
    return None


def _read(root: Path, label_format: str | None, choices: Choices, inspected: Inspected) -> Dataset:
    everything = open_folder(root, choices)
    if confirmed := corrections.confirmed_files(everything):
        dataset = _read_with_corrections(root, everything, confirmed, label_format, inspected)
    else:
        dataset = _read_as_stated(root, everything, label_format, inspected)
    if "val" not in dataset.splits:
        dataset.unvalidated = frozenset(sample.name for sample in dataset.splits.get("train", []))
        dataset.unsplit = frozenset() if "test" in dataset.splits else dataset.unvalidated
    return dataclasses.replace(dataset, sources=[root], problems=list(dict.fromkeys(dataset.problems)))


def _read_with_corrections(
    root: Path, everything: Folder, confirmed: set[str], label_format: str | None, inspected: Inspected
) -> Dataset:
    try:
        stated = _read_as_stated(root, everything.without(confirmed), label_format, inspected)
    except NoLabelsError:
        if everything.chosen:
            raise
        # No other file has a box. Empty ones are background, unless a model left them empty.
        others = {
            file for file in everything.files(".json") if corrections.is_marked(everything.root, file)
        } - confirmed
        dataset = _read_as_stated(root, everything.without(others), "labelme", inspected)
        dataset.problems = [problem for problem in dataset.problems if problem.kind != "unreviewed"]
        return dataset
    return corrections.apply(stated, everything, confirmed, inspected)


def _read_as_stated(root: Path, everything: Folder, label_format: str | None, inspected: Inspected) -> Dataset:
    ours = ModelLabels(everything)
    for left_out in (ours.no_data | ours.last_resort, ours.no_data):
        folder = everything.without(left_out)
        folder.copies = ours.copies
        datasets, unread = _read_each_format(folder, label_format, inspected)
        if not ours.last_resort or any(dataset.classes for dataset in datasets):
            break
    _check_encoding(folder, datasets)
    dataset = _choose(root, folder, datasets, label_format)
    # A broken file of another format may be the one that the user meant.
    broken = (p for d in datasets if not d.classes for p in d.problems if p.kind in ("bad-label-file", "other-format"))
    known = {problem.file for problem in dataset.problems}
    dataset.problems += [
        *{problem.file: problem for problem in broken if problem.file not in known}.values(),
        *unread,
        *_not_splits(folder),
        *ours.left_out(left_out),
        *ours.marks(dataset),
    ]
    return dataset


def _check_encoding(folder: Folder, datasets: list[Dataset]) -> None:
    """Bytes of another encoding stop the reading only if a class or an image is named by them."""
    fault = f"is not {folder.choices.encoding or 'UTF-8 or UTF-16'}"
    remedy = "Name its encoding with --encoding, such as cp1252, cp1251 or gbk, or save it as UTF-8."
    for dataset in datasets:
        for word in (word for word in " ".join(dataset.classes).split() if UNDECODED in word):
            file = next((file for file in sorted(folder.undecoded) if word in folder.text(file)), "A label file")
            raise DatasetError(f"{file} {fault}, so the class name {word!r} cannot be read. {remedy}")
        for problem in (problem for problem in dataset.problems if problem.file in folder.undecoded):
            # In Shift JIS and Big5, half of a letter may be a backslash, which breaks JSON.
            if "escape" in problem.message or (problem.kind == "missing-image" and UNDECODED in problem.message):
                raise DatasetError(f"{problem.file} {fault}, so the names in it cannot be read. {remedy}")


def _read_each_format(
    folder: Folder, label_format: str | None, inspected: Inspected
) -> tuple[list[Dataset], list[Problem]]:
    """Also returns the labels that are there but not read."""
    datasets: list[Dataset] = []
    unread: list[Problem] = []
    for name in _candidates(folder, label_format):
        usable = [dataset for dataset in datasets if dataset.classes]
        if usable and usable[0].format in formats.PREFERRED and name not in formats.PREFERRED:
            unread += _unread(folder, name)
        else:
            datasets.append(assemble(folder, name, Findings(has_rival=bool(usable)), inspected))
    return datasets, unread


def _not_splits(folder: Folder) -> Iterator[Problem]:
    for name, taken in sorted(folder.splits.asked.items()):
        if not taken and (split := split_named_in(name)) in ("val", "test"):
            message = f"is not taken for the {split} split. If it is that, name it {split}."
            yield Problem("split-name", name, None, message)


def _candidates(folder: Folder, label_format: str | None) -> list[str]:
    names = [label_format] if label_format else formats.names()
    if not folder.chosen:
        return [name for name in names if folder.files(*formats.reader(name).SUFFIXES)]
    if fitting := [name for name in names if suffix(folder.chosen) in formats.reader(name).SUFFIXES]:
        return fitting
    kind = f"{formats.reader(label_format).TITLE} " if label_format else ""
    raise DatasetError(f"{folder.chosen} is no {kind}label file. Pass the dataset's folder, or a zip of it.")


def _unread(folder: Folder, name: str) -> Iterator[Problem]:
    reader = formats.reader(name)
    with contextlib.suppress(DatasetError, OSError):
        if entry := next(reader.read(folder, Findings(has_rival=True)), None):
            message = f"these {reader.TITLE} labels are not read. `--format {name}` reads them instead."
            yield Problem("other-format", entry.source, None, message)


def _choose(root: Path, folder: Folder, datasets: list[Dataset], label_format: str | None) -> Dataset:
    usable = [dataset for dataset in datasets if dataset.classes]
    if not usable:
        reasons = dict.fromkeys(str(p) for dataset in datasets for p in dataset.problems if p.kind != "unlabelled")
        reasons |= dict.fromkeys(f"{file}: pass the zip itself to read it." for file in folder.files(".zip"))
        titles = [formats.reader(name).TITLE for name in ([label_format] if label_format else formats.names())]
        raise NoLabelsError(
            f"{root} holds {len(folder.images)} images, and no usable boxes in {', '.join(titles)}."
            + "".join(f"\n  {reason}" for reason in list(reasons)[:_REASONS])
        )
    for other in usable[1:]:
        if difference := _difference(usable[0], other):
            raise DatasetError(
                f"{root} holds both {usable[0].format} and {other.format} labels, and they disagree: {difference}. "
                f"Choose with --format {usable[0].format} or --format {other.format}."
            )
    return max(usable, key=lambda dataset: len(dataset.splits))


def _difference(first: Dataset, second: Dataset) -> str | None:
    ours, theirs = ({s.name: s for s in dataset.samples if len(s.boxes)} for dataset in (first, second))
    if lonely := sorted(ours.keys() ^ theirs.keys()):
        return f"only one has boxes for {lonely[0]}"
    differing = (name for name in ours if not rivals.agree(ours[name], first.classes, theirs[name], second.classes))
    return next((f"their boxes for {name} differ" for name in differing), None)
