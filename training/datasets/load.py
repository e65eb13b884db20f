"""Finding a folder's format, and assembling its splits."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from model.runtime import usable_cores
from training.datasets import checks
from training.datasets.folder import Folder, split_of
from training.datasets.formats import coco, table, voc, yolo
from training.datasets.records import SPLITS, Dataset, DatasetError, Entry, Findings, Kind, Sample

Reader = Callable[[Folder, Findings], Iterator[Entry]]
READERS: dict[str, Reader] = {"voc": voc.read, "coco": coco.read, "yolo": yolo.read, "csv": table.read}

VALIDATION_SHARE = 0.15
_RARE = 10  # training boxes


def load(root: Path, label_format: str | None = None, unlabelled_is_background: bool = False) -> Dataset:
    folder = Folder(root)
    inspected: dict[str, checks.ImageFacts | str] = {}
    findings = {name: Findings() for name in ([label_format] if label_format else READERS)}
    datasets = [_read(folder, name, findings[name], inspected, unlabelled_is_background) for name in findings]
    usable = [dataset for dataset in datasets if dataset.classes]
    if not usable:
        reasons = [problem for found in findings.values() for problem in found.problems if problem.kind != "unlabelled"]
        raise DatasetError(
            f"{root} holds {len(folder.images)} images, and no usable boxes in "
            f"{label_format or 'VOC XML, COCO JSON, YOLO text or CSV'}." + "".join(f"\n  {r}" for r in reasons[:10])
        )
    for other in usable[1:]:
        if difference := _difference(usable[0], other):
            raise DatasetError(
                f"{root} holds both {usable[0].format} and {other.format} labels, and they disagree: {difference}. "
                f"Choose with --format {usable[0].format} or --format {other.format}."
            )
    dataset = max(usable, key=lambda dataset: len(dataset.splits))
    # A broken file of another format may be the one that the user meant.
    dataset.problems += [p for d in datasets if not d.classes for p in d.problems if p.kind == "bad-label-file"]
    _carve_validation(dataset)
    _note_duplicates(dataset, findings[dataset.format])
    _note_rare_classes(dataset, findings[dataset.format])
    _note_similar_classes(dataset, findings[dataset.format])
    return dataset


def _read(
    folder: Folder, name: str, findings: Findings, inspected: dict[str, checks.ImageFacts | str], background: bool
) -> Dataset:
    entries = itertools.chain(READERS[name](folder, findings), _unlabelled(folder, findings, background))
    samples: dict[str, tuple[Sample, str | None, str]] = {}  # image -> sample, split, label file
    indices: dict[str, int] = {}
    for entry, facts in _with_facts(folder, entries, inspected):
        split = findings.image_splits.get(entry.image, entry.split)
        if isinstance(facts, str):
            findings.add("corrupt-image", entry.image, None, f"{facts} Skipped.")
            continue
        if split is None and findings.image_splits:
            findings.add("unlisted", entry.image, None, "is in none of the dataset's split lists. Skipped.")
            continue
        if entry.image in samples:
            _, earlier_split, earlier = samples[entry.image]
            # A file of all labels beside one for each split is common: the split's own file counts.
            used = entry.source if earlier_split is None and split else earlier
            where = " in two splits" if split and earlier_split and split != earlier_split else ""
            findings.add(
                "duplicate", entry.source, entry.line, f"{entry.image} is{where} also in {earlier}. {used} is used."
            )
            if used == earlier:
                continue
        labels = checks.usable_labels(entry, facts, findings)
        boxes = np.array([label.box for label in labels], np.float32).reshape(-1, 4)
        classes = np.array([indices.setdefault(label.name, len(indices)) for label in labels], np.int32)
        kinds = np.array([label.kind for label in labels], np.uint8)
        samples[entry.image] = Sample(entry.image, *facts[:3], boxes, classes, kinds), split, entry.source

    listed = list(dict.fromkeys(filter(None, findings.classes)))
    for unused in (listed_name for listed_name in listed if listed_name not in indices):
        findings.add("empty-class", ".", None, f"the class {unused} has no boxes, and is dropped.")
    order = [c for c in listed if c in indices] + sorted(indices.keys() - listed, key=lambda c: (c.casefold(), c))
    renumber = np.array([order.index(class_name) for class_name in indices], np.int32)
    splits: dict[str, list[Sample]] = {split: [] for split in SPLITS}
    for _, (sample, split, _) in sorted(samples.items()):
        sample.classes = renumber[sample.classes]
        splits[split or "train"].append(sample)
    return Dataset(folder.root, name, order, {k: v for k, v in splits.items() if v}, findings.problems)


def _unlabelled(folder: Folder, findings: Findings, background: bool) -> Iterator[Entry]:
    """To be consumed after the reader, which notes the images that it met."""
    if not findings.mentioned:
        return
    for image in folder.images:
        if image in findings.mentioned:
            continue
        if background:
            yield Entry(image, image, None, split_of(image) or "train", [])
        else:
            findings.add("unlabelled", image, None, "has no labels. Skipped; `--unlabelled background` would use it.")


def _with_facts(
    folder: Folder, entries: Iterable[Entry], inspected: dict[str, checks.ImageFacts | str]
) -> Iterator[tuple[Entry, checks.ImageFacts | str]]:
    """Decodes in parallel, a few hundred at a time, so that raw entries never pile up."""
    entries = iter(entries)
    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        while chunk := list(itertools.islice(entries, 256)):
            new = [entry.image for entry in chunk if entry.image not in inspected]
            inspected.update(zip(new, pool.map(lambda image: checks.inspect(folder.root / image), new), strict=True))
            yield from ((entry, inspected[entry.image]) for entry in chunk)


def _difference(first: Dataset, second: Dataset) -> str | None:
    ours, theirs = ({s.name: s for split in d.splits.values() for s in split if len(s.boxes)} for d in (first, second))
    if lonely := sorted(ours.keys() ^ theirs.keys()):
        return f"only one has boxes for {lonely[0]}"
    for name, a in ours.items():
        b = theirs[name]
        same_class = np.array(first.classes)[a.classes, None] == np.array(second.classes)[b.classes]
        same = same_class & (np.abs(a.boxes[:, None] - b.boxes).max(-1) <= 2)
        if len(a.boxes) != len(b.boxes) or not (same.any(0).all() and same.any(1).all()):
            return f"their boxes for {name} differ"
    return None


def _carve_validation(dataset: Dataset) -> None:
    """By each image's content alone, so that none changes sides when the dataset grows or files are renamed."""
    if "val" in dataset.splits or "train" not in dataset.splits:
        return
    parts: dict[str, list[Sample]] = {"train": [], "val": []}
    for sample in dataset.splits["train"]:
        parts["val" if int(sample.digest[:8], 16) < VALIDATION_SHARE * 16**8 else "train"].append(sample)
    if parts["train"] and parts["val"]:
        dataset.splits = parts | {name: split for name, split in dataset.splits.items() if name != "train"}
        dataset.carved = True


def _note_duplicates(dataset: Dataset, findings: Findings) -> None:
    seen: dict[str, tuple[str, str]] = {}
    for split, samples in dataset.splits.items():
        for sample in samples:
            first_split, first = seen.setdefault(sample.digest, (split, sample.name))
            if first_split != split:
                message = f"the same picture is in two splits: here in {split}, and in {first_split} as {first}."
                findings.add("duplicate", sample.name, None, f"{message} That flatters the score; remove one.")


def count_boxes(samples: Iterable[Sample], scored_only: bool = False) -> Counter[int]:
    return Counter(
        index for s in samples for index in (s.classes[s.kinds == Kind.OBJECT] if scored_only else s.classes).tolist()
    )


def _note_rare_classes(dataset: Dataset, findings: Findings) -> None:
    counts = count_boxes(dataset.splits.get("train", []), scored_only=True)
    for index, name in enumerate(dataset.classes):
        if counts and counts[index] < _RARE:
            message = f"the class {name} is rare: {counts[index]} training boxes. Label {_RARE} or more."
            findings.add("rare-class", ".", None, message)


def _note_similar_classes(dataset: Dataset, findings: Findings) -> None:
    seen: dict[str, str] = {}
    for name in dataset.classes:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(".,;"), name)
        if first != name:
            message = f"{first!r} and {name!r} train as two classes. If they are one, spell them alike."
            findings.add("similar-classes", ".", None, message)
