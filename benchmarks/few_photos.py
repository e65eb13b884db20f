"""`python -m benchmarks.few_photos DATA WORK`: what a model that learns from a few photos does in everyday ones.

DATA is as for `benchmarks.domains`, and also holds `voc2007`.
"""

import argparse
import json
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from benchmarks.commits import inside, unpack
from benchmarks.domains import Case, predictions, score, train
from model.imaging.detections import areas, pairwise_iou
from training.datasets.load import load
from training.datasets.records import Dataset, Kind, Sample

# The new class's name -> its dataset, the split that scores it, and the one class that is taken from it, if not all.
_ADDED = {
    "card": ("domains/cards", "test", None),
    "board": ("domains/boards", "test", None),
    "balloon": ("outlines/balloons", "test", None),
    "moggy": ("voc2007", "val", "cat"),
}
_PHOTOS, _CLOSE_UPS = 30, 25
_LARGE, _SMALL = 200, 100  # the square root of a box's area, in the photo's pixels


def as_one_class(dataset: Dataset, samples: Sequence[Sample], taken: Collection[int], name: str, folder: Path) -> Path:
    """Those photos as a COCO dataset, whose only boxes are those of the `taken` classes, under one name."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    images, boxes = [], list[dict[str, object]]()
    for number, sample in enumerate(samples):
        file = Path(shutil.copy(dataset.root / sample.name, folder)).name
        images.append({"id": number, "file_name": file, "width": sample.width, "height": sample.height})
        for (x, y, right, bottom), index, kind in zip(sample.boxes.tolist(), sample.classes, sample.kinds, strict=True):
            if index in taken:
                place = {"bbox": [x, y, right - x, bottom - y], "iscrowd": int(kind != Kind.OBJECT)}
                boxes.append({"id": len(boxes) + 1, "image_id": number, "category_id": 1, **place})
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": name}]}
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def added_class(name: str, data: Path, voc: Dataset, everyday: Sequence[Sample], work: Path) -> str:
    """A row: its AP, and its false alarms in the everyday photos that hold none of it."""
    source, split, only = _ADDED[name]
    dataset = voc if only else load(data / source)
    taken = [dataset.classes.index(only)] if only else range(len(dataset.classes))
    showing = sorted((s for s in dataset.splits["train"] if np.isin(s.classes, taken).any()), key=lambda s: s.digest)
    photos = as_one_class(dataset, showing[:_PHOTOS], taken, name, work / f"{name}-train")
    scored = as_one_class(dataset, everyday if only else dataset.splits[split], taken, name, work / f"{name}-test")
    train(Case(name, photos), work / name, ["--keep-classes"])
    without = [voc.root / s.name for s in everyday if not (only and np.isin(s.classes, taken).any())]
    alarms = sum(len(found) for found in predictions(work / name / "store", without, name))
    return "| {} | {:.3f} | {:.3f} | {} in {} |".format(name, *score(scored, work / name), alarms, len(without))


def small_people(voc: Dataset, everyday: Sequence[Sample], work: Path) -> str:
    """How many small people the default model finds, and one that has trained on large ones."""
    person = voc.classes.index("person")

    def people(sample: Sample, least: float, most: float) -> np.ndarray:
        sides = np.sqrt(areas(sample.boxes))
        return np.asarray((sample.classes == person) & (sides >= least) & (sides < most))

    close = [s for s in voc.splits["train"] if people(s, _LARGE, np.inf).any() and not people(s, 0, _LARGE).any()]
    close = sorted(close, key=lambda sample: sample.digest)[:_CLOSE_UPS]
    train(Case("people", as_one_class(voc, close, [person], "person", work / "people-train")), work / "people", [])
    small = {voc.root / s.name: s.boxes[people(s, 0, _SMALL) & (s.kinds == Kind.OBJECT)] for s in everyday}
    small = {path: boxes for path, boxes in small.items() if len(boxes)}
    default, trained = (
        sum(
            int((pairwise_iou(boxes, found) >= 0.5).any(1).sum())
            for boxes, found in zip(small.values(), predictions(model, list(small), "person"), strict=True)
        )
        for model in ("default", work / "people/store")
    )
    total = sum(map(len, small.values()))
    return f"Of {total} people under {_SMALL} px, the default model finds {default}, and the trained one {trained}."


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.few_photos", description="Try few photos' models on VOC.")
    parser.add_argument("data", type=Path, metavar="DATA", help="holds domains, outlines and voc2007")
    parser.add_argument("work", type=Path, metavar="WORK", help="for the runs; the same command resumes")
    parser.add_argument("--commit", default="HEAD", help="whose code trains and scores (default: HEAD)")
    parser.add_argument("--only", nargs="+", choices=["people", *_ADDED], default=["people", *_ADDED])
    parser.add_argument("--photos", type=int, default=500, metavar="N", help="of VOC's val split (default: 500)")
    arguments = parser.parse_args()
    data, work = arguments.data.resolve(), arguments.work.resolve() / arguments.commit
    voc = load(data / "voc2007")
    everyday = voc.splits["val"][: arguments.photos]
    with inside(unpack(arguments.commit, work / "code")):
        if "people" in arguments.only:
            print(small_people(voc, everyday, work), end="\n\n", flush=True)
        print("| Added class | AP@0.5 | AP@[.5:.95] | False alarms in photos |\n|---|---|---|---|", flush=True)
        for name in (name for name in _ADDED if name in arguments.only):
            print(added_class(name, data, voc, everyday, work), flush=True)


if __name__ == "__main__":
    main()
