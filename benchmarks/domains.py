"""`python -m benchmarks.domains DATA WORK`: what a default run learns on each dataset, whole and from twenty photos.

DATA holds `bccd`, `outlines/nuclei`, and `domains` with COCO datasets.
In `domains`, `twenty.json` lists twenty training photos of each.
"""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.commits import inside, unpack
from model.files import write_atomically

_TIMING = """
import statistics, sys, timeit
from rcnn_serve import Predictor
predictor = Predictor(sys.argv[1])
print(1000 * statistics.median(timeit.repeat(lambda: predictor(sys.argv[2]), number=1, repeat=11)))
"""


@dataclass(frozen=True)
class Case:
    name: str
    data: Path  # the whole dataset, whose split is scored
    photos: list[str] | None = None  # all that the run is given, if not the whole dataset


@dataclass(frozen=True)
class Timing:
    seconds: float
    processor_seconds: float


def cases(data: Path) -> list[Case]:
    twenty = json.loads((data / "domains/twenty.json").read_text())
    whole = [Case("bccd", data / "bccd"), *(Case(name, data / "domains" / name) for name in twenty)]
    whole.append(Case("nuclei", data / "outlines/nuclei"))
    return whole + [Case(f"{name}-20", data / "domains" / name, photos) for name, photos in twenty.items()]


def copy_photos(data: Path, photos: list[str], folder: Path, split: str = "train") -> Path:
    """Some photos of a split as a dataset of their own, with no splits."""
    labels = json.loads((data / f"annotations/instances_{split}.json").read_text())
    names = {Path(photo).name for photo in photos}
    labels["images"] = [image for image in labels["images"] if image["file_name"] in names]
    numbers = {image["id"] for image in labels["images"]}
    labels["annotations"] = [box for box in labels["annotations"] if box["image_id"] in numbers]
    folder.mkdir(parents=True)
    for photo in photos:
        shutil.copy(data / photo, folder)
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def train(case: Case, folder: Path, flags: list[str]) -> Timing:
    """A run that was cut off starts again with an empty cache, so that its time is a whole run's."""
    record = folder / "timing.json"
    if not record.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        data = copy_photos(case.data, case.photos, folder / case.name) if case.photos else case.data
        places = [f"--{name}={folder / name}" for name in ("store", "run-dir", "cache-dir")]
        began, used = time.monotonic(), _processor_seconds()
        with (folder / "log.txt").open("w") as log:
            command = [sys.executable, "-m", "training.run", f"--data={data}", *places, *flags]
            subprocess.run(command, stdout=log, stderr=log, check=True)
        timing = Timing(time.monotonic() - began, _processor_seconds() - used)
        shutil.rmtree(folder / "cache-dir", ignore_errors=True)
        write_atomically(record, json.dumps(asdict(timing)).encode())
    return Timing(**json.loads(record.read_text()))


def score(data: Path, folder: Path, split: str | None = None) -> tuple[float, float]:
    """mAP@0.5 and mAP@[.5:.95], at the precision that is served."""
    record = folder / f"{data.name}-{split}.json"
    if not record.exists():
        flags = [f"--model={folder / 'store'}", f"--data={data}", "--json", *[f"--split={split}"] * bool(split)]
        with (folder / "log.txt").open("a") as log:
            reply = subprocess.check_output([sys.executable, "-m", "training.evaluate", *flags], stderr=log)
        write_atomically(record, reply)
    scores = json.loads(record.read_text())
    return scores["map50"], scores["map"]


def predictions(model: Path | str, photos: list[Path], label: str) -> list[np.ndarray]:
    """Each photo's boxes of that class, at the threshold that is served."""
    command = [sys.executable, "-m", "rcnn_serve", "predict", *map(str, photos), f"--model={model}", "--labels", label]
    lines = subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()
    return [np.reshape([[*each["box"].values()] for each in json.loads(line)["detections"]], (-1, 4)) for line in lines]


def milliseconds(case: Case, folder: Path) -> float:
    """The median time of a call for one of the photos."""
    photo = next(path for path in sorted(case.data.rglob("*")) if path.suffix in (".jpg", ".png", ".webp"))
    return float(subprocess.check_output([sys.executable, "-c", _TIMING, folder / "store", photo]))


def shrunk(data: Path, split: str, folder: Path) -> Path:
    """A COCO split whose photos are a third of their size, in the middle of a grey picture of the whole size."""
    labels = json.loads((data / f"annotations/instances_{split}.json").read_text())
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {image["id"]: [image["width"], image["height"]] for image in labels["images"]}
    for image in labels["images"]:
        photo = Image.open(data / split / image["file_name"])
        padded = Image.new("RGB", photo.size, "grey")
        padded.paste(photo.reduce(3), (photo.width // 3, photo.height // 3))
        padded.save(folder / image["file_name"], quality=95)
    for box in labels["annotations"]:
        corner = np.array(sizes[box["image_id"]]) // 3
        box |= {
            "bbox": (np.divide(box["bbox"], 3) + np.append(corner, [0, 0])).tolist(),
            "area": None,
            "segmentation": [],
        }
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.domains", description="Train and score on each dataset.")
    parser.add_argument("data", type=Path, metavar="DATA", help="holds bccd and domains")
    parser.add_argument("work", type=Path, metavar="WORK", help="for the results; the same command resumes")
    parser.add_argument("--commit", default="HEAD", help="whose code trains and scores (default: HEAD)")
    parser.add_argument("--split", default="test", help="choose among variants on val (default: test)")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as bccd or cards-20")
    parser.add_argument("--flag", action="append", default=[], help="for each run, as in --flag=--seed=1")
    parser.add_argument("--latency", action="store_true", help="also time each model, at the size that it serves")
    arguments = parser.parse_args()
    commit = subprocess.check_output(["git", "rev-parse", "--short", arguments.commit], cwd=Path(__file__).parent)
    work = arguments.work.resolve() / "".join([commit.decode().strip(), *arguments.flag]).replace("/", "_")
    chosen = [case for case in cases(arguments.data.resolve()) if case.name in (arguments.only or [case.name])]

    print("| Data | Minutes | Processor minutes | mAP@0.5 | mAP@[.5:.95] |\n|---|---|---|---|---|", flush=True)
    rows: dict[str, list[tuple[float, ...]]] = {"whole": [], "twenty photos": []}
    with inside(unpack(commit.decode().strip(), work / "code")):
        for case in chosen:
            timing = train(case, work / case.name, arguments.flag)
            row = (
                timing.seconds / 60,
                timing.processor_seconds / 60,
                *score(case.data, work / case.name, arguments.split),
            )
            rows["twenty photos" if case.photos else "whole"].append(row)
            print("| {} | {:.1f} | {:.1f} | {:.3f} | {:.3f} |".format(case.name, *row), flush=True)
        for case in (case for case in chosen if case.name in ("cards", "boards")):
            small = shrunk(case.data, arguments.split, work / case.name / "shrunk")
            print(f"| {case.name}, shrunk to a third | | | {score(small, work / case.name)[0]:.3f} | |", flush=True)
        for case in chosen if arguments.latency else ():
            print(f"| {case.name}: {milliseconds(case, work / case.name):.0f} ms an image | | | | |", flush=True)
    for name, group in rows.items():
        if group:
            minutes, processor, *scores = zip(*group, strict=True)
            totals = sum(minutes), sum(processor), *map(statistics.mean, scores)
            print("| Sums and means, {} | {:.1f} | {:.1f} | {:.3f} | {:.3f} |".format(name, *totals))


if __name__ == "__main__":
    main()
