"""The photos that train the head: those with COCO's own outlines, and those whose boxes SAM outlines."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import shapely

from model.imaging.detections import pairwise_iou
from model.imaging.outlines import Outline
from training.datasets.formats.coco import outline_of
from training.datasets.load import load
from training.datasets.records import Kind, Sample

_FOR_SAM = {"coco80": 1700, "voc2007": 500}  # photos. Each costs as much as twenty boxes, so the fullest are taken
_MOST_BOXES = 12  # of a photo, and at most four of a class
_LEAST_SIDE = 10  # pixels
_LEAST_IOU = 0.7  # that SAM expects of its own mask, and that the mask's box has with the label's
_SPECK = 0.01  # of a mask's area


def boxed(data: Path) -> dict[str, list[Sample]]:
    """The `train` photos by source, named from `data`."""
    return {
        source: [replace(sample, name=f"{source}/{sample.name}") for sample in load(data / source).splits["train"]]
        for source in _FOR_SAM
    }


def with_own_outlines(data: Path, photos: dict[str, list[Sample]], split: str) -> list[Sample]:
    content, objects = json.loads((data / f"outlines/coco/instances_{split}.json").read_bytes()), defaultdict(list)
    for each in content["annotations"]:
        if not each["iscrowd"]:
            objects[each["image_id"]].append(each)
    by_name, samples = {Path(sample.name).name: sample for sample in photos["coco80"]}, []
    for image in content["images"]:
        if (own := objects[image["id"]]) and (sample := by_name.get(image["file_name"])):
            boxes = np.array([each["bbox"] for each in own], np.float32).reshape(-1, 2, 2).cumsum(1).reshape(-1, 4)
            samples.append(_relabelled(sample, boxes, [outline_of(each["segmentation"]) for each in own]))
    return samples


def for_sam(data: Path, photos: dict[str, list[Sample]]) -> list[Sample]:
    """With only the boxes to outline. The sources are mixed, so that SAM can be stopped at any time."""
    taken = {sample.name for split in ("train", "val") for sample in with_own_outlines(data, photos, split)}
    chosen = []
    for source, count in _FOR_SAM.items():
        samples = [_with_few_boxes(sample) for sample in photos[source] if sample.name not in taken]
        # Large objects, and those of many classes, teach the most.
        samples.sort(key=lambda s: -np.sqrt((s.boxes[:, 2:] - s.boxes[:, :2]).min(1).clip(max=64)).sum())
        chosen += [(rank / count, sample) for rank, sample in enumerate(samples[:count])]
    return [sample for _, sample in sorted(chosen, key=lambda pair: pair[0])]


def write_prompts(samples: list[Sample], work: Path) -> None:
    prompts = [{"name": s.name, "digest": s.digest, "boxes": s.boxes.tolist()} for s in samples]
    (work / "prompts.json").write_text(json.dumps(prompts))


def with_sams_outlines(samples: list[Sample], work: Path) -> list[Sample]:
    """Those that SAM has done."""
    done = []
    for sample in samples:
        if (path := work / "outlines" / f"{sample.digest}.json").exists():
            outlines = [*map(_trusted, json.loads(path.read_bytes()), sample.boxes)]
            done += [_relabelled(sample, sample.boxes, outlines)] if any(outlines) else []
    return done


def _trusted(mask: dict[str, Any], box: np.ndarray) -> Outline | None:
    """Without its specks. None if SAM doubts it, or has outlined only a part of what the box holds."""
    if mask["iou"] < _LEAST_IOU or not (outline := outline_of(mask)):
        return None
    least = _SPECK * outline.area
    parts = [
        shapely.Polygon(part.exterior, [hole for hole in part.interiors if shapely.Polygon(hole).area >= least])
        for part in shapely.get_parts(outline)
        if part.area >= least
    ]
    outline = cast(Outline, shapely.MultiPolygon(parts).simplify(0.5))
    return outline if pairwise_iou(np.array([outline.bounds]), box[None]).item() >= _LEAST_IOU else None


def _with_few_boxes(sample: Sample) -> Sample:
    is_large = (sample.boxes[:, 2:] - sample.boxes[:, :2]).min(1) >= _LEAST_SIDE
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_large & (sample.kinds == Kind.OBJECT)))
    earlier_of_its_class = np.tril(sample.classes[order, None] == sample.classes[order], -1).sum(1)
    return _relabelled(sample, sample.boxes[order[earlier_of_its_class < 4][:_MOST_BOXES]], [])


def _relabelled(sample: Sample, boxes: np.ndarray, outlines: Sequence[Outline | None]) -> Sample:
    """The head knows no classes."""
    zeros = np.zeros(len(boxes), np.int32)
    return replace(sample, boxes=boxes, classes=zeros, kinds=zeros.astype(np.uint8), outlines=tuple(outlines))
