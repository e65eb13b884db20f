"""Errors planted in a dataset's labels, and how many of them an audit lists first."""

import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np

from model import children
from model.imaging.detections import pairwise_iou
from rcnn_serve.label import shapes
from training.datasets.records import Dataset, Sample

_SHARE = 0.03  # of the boxes get another class, and as many are removed


def plant(dataset: Dataset, samples: list[Sample], folder: Path) -> list[tuple[str, np.ndarray]]:
    """Writes the photos with their spoilt labels. Returns each error's photo and true box."""
    random, count = np.random.default_rng(0), len(dataset.classes)
    boxes = [(place, index) for place, sample in enumerate(samples) for index in range(len(sample.boxes))]
    chosen = [boxes[n] for n in random.permutation(len(boxes))[: 2 * max(1, round(_SHARE * len(boxes)))]]
    removed, swapped = set(chosen[::2]), set(chosen[1::2] if count > 1 else [])
    folder.mkdir(parents=True)
    for place, sample in enumerate(samples):
        photo, drawn = Path(shutil.copy(dataset.root / sample.name, folder)), shapes.of_sample(sample, dataset.classes)
        for index in (index for index in range(len(drawn)) if (place, index) in swapped):
            drawn[index]["label"] = dataset.classes[(sample.classes[index] + random.integers(1, count)) % count]
        kept = [shape for index, shape in enumerate(drawn) if (place, index) not in removed]
        photo.with_suffix(".json").write_text(json.dumps({"shapes": kept, "imagePath": photo.name}))
    return [(Path(samples[place].name).name, samples[place].boxes[index]) for place, index in removed | swapped]


def share_found(errors: list[tuple[str, np.ndarray]], doubts: list[dict[str, Any]]) -> float:
    first = [(Path(doubt["image"]).name, np.array([*doubt["box"].values()])) for doubt in doubts[: 2 * len(errors)]]
    found = (any(n == name and pairwise_iou(b[None], box[None]) >= 0.5 for n, b in first) for name, box in errors)
    return sum(found) / len(errors)


def audit(dataset: Dataset, samples: list[Sample], folder: Path) -> dict[str, Any]:
    errors, began = plant(dataset, samples, folder), time.monotonic()
    lines = subprocess.check_output(children.command("training.audit", f"--data={folder}")).splitlines()
    seconds, doubts = time.monotonic() - began, list(map(json.loads, lines))
    return {"planted": len(errors), "found": share_found(errors, doubts), "audit, s": seconds, "doubts": doubts}
