"""The labels that a person confirmed in `rcnn-serve label`. For their photos, they count instead of any others."""

import contextlib
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from model import labels
from model.outputs.unreviewed import UNREVIEWED, listed_in
from training.datasets.assembly import Inspected, assemble
from training.datasets.folder import Folder
from training.datasets.records import SPLITS, Dataset, Findings, Problem, count_boxes
from training.datasets.syntax import json_files

_KEY = "rcnn_serve"
MARK = {_KEY: {"format": 1, "confirmed": True}}  # in a LabelMe file. LabelMe keeps fields that it does not know


def is_confirmed(document: Mapping[str, Any]) -> bool:
    return json_files.member(document, _KEY).get("confirmed") is True


def confirmed_files(folder: Folder) -> set[str]:
    """A marked file that no longer parses is one too: reading it says why, and its photo's old labels stay out."""
    found = set()
    for file in _beside(folder.images, folder.files(".json")) - {folder.chosen}:
        with contextlib.suppress(OSError):
            if f'"{_KEY}"' in (text := folder.text(file)) and _may_be_confirmed(text):
                found.add(file)
    return found


def file_names(image: str) -> tuple[str, str]:
    """Of its label file: `a.json` for `a.jpg`, or `a.jpg.json` where that name is another photo's or another tool's."""
    return f"{posixpath.splitext(image)[0]}.json", f"{image}.json"


def _beside(images: Iterable[str], files: Iterable[str]) -> set[str]:
    return {name for image in images for name in file_names(image)}.intersection(files)


def _may_be_confirmed(text: str) -> bool:
    try:
        return is_confirmed(json_files.parse(text))
    except (ValueError, RecursionError):
        return True


def is_marked(root: Path, file: str) -> bool:
    """Whether it lies under a mark that covers a whole folder, as the service's capture writes it."""
    markers = (root / folder / UNREVIEWED for folder in PurePosixPath(file).parents)
    return any(marker.is_file() and not listed_in(marker) for marker in markers)


def model_labelled(dataset: Dataset) -> set[str]:
    """The images under each mark of unreviewed labels, or all of them if a mark lies apart from the images."""
    names, found = {sample.name for sample in dataset.samples}, set()
    for mark in dataset.unreviewed:
        found |= {name for name in names if name.startswith(posixpath.dirname(mark.file) + "/")} or names
    return found


def apply(stated: Dataset, everything: Folder, files: set[str], inspected: Inspected) -> Dataset:
    """`stated` is what the folder holds without the confirmed `files`."""
    # A label file that the user named says nothing about other images, and unpacked records hold no others.
    if everything.chosen or stated.root != everything.root:
        files = _beside((sample.name for sample in stated.samples), files)
    if not files:
        return stated
    choices = everything.choices.model_copy(update={"unlabelled": "skip"})
    folder = Folder(everything.root, choices, paths=[*everything.images, *sorted(files)])
    folder.splits = everything.splits
    confirmed = assemble(folder, "labelme", Findings(), inspected)
    unusable = files - confirmed.label_files
    images = {sample.name for sample in confirmed.samples}
    images |= {image for image in everything.images if unusable.intersection(file_names(image))}
    return _joined(stated, confirmed, images, choices.accept_unreviewed)


def _joined(stated: Dataset, confirmed: Dataset, images: set[str], accept_unreviewed: bool) -> Dataset:
    """`images` are those with a confirmed file, usable or not. Each stays in its split."""
    waiting = set() if accept_unreviewed else model_labelled(stated) - images
    split_of = {s.name: split for each in (confirmed, stated) for split, own in each.splits.items() for s in own}
    matches = labels.match(confirmed.classes, stated.classes)
    names = stated.classes + [name for name, match in zip(confirmed.classes, matches, strict=True) if match is None]
    numbers = np.array(labels.match(confirmed.classes, names), np.int32)
    samples = [sample for sample in stated.samples if sample.name not in images and sample.name not in waiting]
    kept = stated if samples else replace(stated, format=confirmed.format, problems=[], empty_classes=[])
    samples += [replace(sample, classes=numbers[sample.classes]) for sample in confirmed.samples]

    used = sorted(count_boxes(samples))
    places = np.searchsorted(used, np.arange(len(names))).astype(np.int32)
    samples = [replace(sample, classes=places[sample.classes]) for sample in sorted(samples, key=lambda s: s.name)]
    splits = {split: own for split in SPLITS if (own := [s for s in samples if split_of[s.name] == split])}

    is_reviewed = not (accept_unreviewed and model_labelled(stated) - images)
    problems = [p for p in kept.problems if p.image not in images and not (is_reviewed and p.kind == "unreviewed")]
    problems += [problem for problem in confirmed.problems if problem.kind != "unlabelled"]
    if waiting:
        message = f"Left out: {len(waiting):,} of the images, whose boxes are a model's and not yet confirmed."
        problems.append(Problem("own-output", stated.unreviewed[0].file, None, message))
    return replace(
        kept,
        format="+".join(dict.fromkeys([kept.format, confirmed.format])),
        region_classes=kept.region_classes | confirmed.region_classes,
        classes=[names[index] for index in used],
        splits=splits,
        problems=problems,
        label_files=stated.label_files | confirmed.label_files,
    )
