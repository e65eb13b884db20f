"""One reader's entries, checked against their images and gathered into splits."""

import itertools
import posixpath
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from model.runtime import usable_cores
from training.datasets import checks, classes, formats, rivals
from training.datasets.folder import Folder, stem, suffix
from training.datasets.records import SPLITS, Dataset, Entry, Findings, Sample, outlines_of

Inspected = dict[tuple[Path, str], checks.ImageFacts | str]  # by root and image


def assemble(folder: Folder, name: str, findings: Findings, inspected: Inspected) -> Dataset:
    entries = itertools.chain(formats.reader(name).read(folder, findings), _unlabelled(folder, findings))
    read: list[rivals.Reading] = []
    indices: dict[str, int] = {}
    for entry, facts in _with_facts(folder, entries, findings, inspected):
        split = findings.image_splits.get(entry.image, entry.split)
        if isinstance(facts, str):
            findings.add("corrupt-image", entry.image, None, f"{facts} Skipped.", entry.image)
        elif split is None and findings.image_splits:
            message = "is in none of the dataset's split lists. Skipped."
            findings.add("unlisted", entry.image, None, message, entry.image)
        else:
            if facts.note:
                findings.add("bands", entry.image, None, facts.note, entry.image)
            labels = checks.usable_labels(entry, facts, findings)
            boxes = np.array([label.box for label in labels], np.float32).reshape(-1, 4)
            numbers = np.array([indices.setdefault(label.name, len(indices)) for label in labels], np.int32)
            kinds = np.array([label.kind for label in labels], np.uint8)
            own_file = entry.source if entry.source != entry.image and stem(entry.source) == stem(entry.image) else None
            sample = Sample(
                entry.image,
                *facts[:3],
                boxes,
                numbers,
                kinds,
                signature=facts.signature,
                label_file=own_file,
                outlines=outlines_of(label.outline for label in labels),
            )
            read.append(rivals.Reading(sample, split, entry.source, entry.line, entry.is_whole))

    read = rivals.one_for_each_image(read, list(indices), findings)
    _forget_boxes_as_outlines([each.sample for each in read])
    splits = {split: [each.sample for each in read if (each.split or "train") == split] for split in SPLITS}
    sources = {each.source for each in read if each.source != each.sample.name}
    dataset = Dataset(findings.root or folder.root, name, list(indices), splits, findings.problems, label_files=sources)
    return classes.settle(dataset, {each.sample.name for each in read if not each.is_whole}, folder, findings)


def _forget_boxes_as_outlines(samples: list[Sample]) -> None:
    """Converters write each box again as its polygon. A mask head that trained on those would forget how to outline."""
    are_boxes = [
        [bool(outline and outline.area > 0.999 * outline.envelope.area) for outline in sample.outlines]
        for sample in samples
    ]
    if 2 * sum(map(sum, are_boxes)) > sum(bool(outline) for sample in samples for outline in sample.outlines):
        for sample, which in zip(samples, are_boxes, strict=True):
            sample.outlines = outlines_of(
                None if is_box else o for o, is_box in zip(sample.outlines, which, strict=True)
            )


def _unlabelled(folder: Folder, findings: Findings) -> Iterator[Entry]:
    """To be consumed after the reader, which notes the images that it met."""
    if not findings.mentioned:
        return
    # One label file says nothing about the images of other folders.
    is_partial = folder.chosen and suffix(folder.chosen) not in (".yaml", ".yml")
    covered = {posixpath.dirname(image) for image in findings.mentioned}
    # Where `predict`'s copies have not been labelled, they would pass for empty scenes beside their originals.
    known = findings.mentioned.union(folder.copies if findings.mentioned.isdisjoint(folder.copies) else ())
    for image in folder.images:
        if image in known or (is_partial and posixpath.dirname(image) not in covered):
            continue
        if folder.choices.unlabelled == "background":
            yield Entry(image, image, split=folder.splits.of(image) or "train")
        else:
            message = "has no labels. Skipped; `--unlabelled background` would use it."
            findings.add("unlabelled", image, None, message, image)


def _with_facts(
    folder: Folder, entries: Iterable[Entry], findings: Findings, inspected: Inspected
) -> Iterator[tuple[Entry, checks.ImageFacts | str]]:
    """Decodes in parallel, a few hundred at a time, so that raw entries never pile up."""
    entries = iter(entries)
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        while chunk := list(itertools.islice(entries, 256)):
            root = findings.root or folder.root
            new = [(root, entry.image) for entry in chunk if (root, entry.image) not in inspected]
            inspected.update(zip(new, pool.map(lambda image: checks.inspect(Path(*image)), new), strict=True))
            yield from ((entry, inspected[root, entry.image]) for entry in chunk)
