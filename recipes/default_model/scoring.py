"""The student's detections and scores on the held-out slices, which choose among variants."""

from typing import NamedTuple

import torch
from torch import Tensor

from model.config import HeadConfig
from model.imaging.detections import Detections
from model.presets import DEFAULT
from recipes.default_model import geometry
from recipes.default_model.photos import Photos, served_view
from recipes.default_model.student import HEAD_DELTAS, Standardizer, Student
from training.evaluation.scores import score
from training.inputs.examples import Example
from training.inputs.features import FeatureCache


class Raw(NamedTuple):
    """An image's proposals after the head's last pass."""

    boxes: Tensor  # [R, 4]
    scores: Tensor  # [passes, R, K]
    ious: Tensor  # [R]


@torch.no_grad()
def run(student: Student, features: list[Tensor], example: Example) -> Raw:
    maps, sizes = student.neck(features), torch.tensor([example.view.size], dtype=torch.float32)
    boxes, valid = geometry.propose(student.rpn(maps), maps, sizes, DEFAULT.rpn.candidates)
    boxes, cells, scores = boxes[:, valid[0]], geometry.flatten(maps), []
    for _ in range(DEFAULT.head.passes):
        output = student.head(maps, cells, boxes)
        boxes = geometry.clip(geometry.decode(output.deltas / HEAD_DELTAS, boxes), sizes)
        scores.append(output.logits[0].softmax(-1)[:, 1:])
    return Raw(boxes[0], torch.stack(scores), output.iou_logits[0].sigmoid())


def select(raw: Raw, config: HeadConfig) -> Detections:
    scores, pair = (raw.scores.mean(0) * raw.ious[:, None] ** config.iou_power).flatten().topk(config.candidates)
    boxes, classes = raw.boxes[pair // raw.scores.shape[2]], pair % raw.scores.shape[2]
    overlap = geometry.iou(boxes[:, None], boxes) * (classes[:, None] == classes)
    keep = geometry.survivors(overlap[None] > config.nms_iou, scores[None] > 0)[0]
    if config.vote:
        weights = (overlap > 0.5) * scores * torch.exp(-((1 - overlap) ** 2) / 0.025)
        boxes = weights @ boxes / weights.sum(1, keepdim=True).clamp(min=1e-30)
    if config.soften:
        scores = scores * torch.exp(-(overlap.triu(1)[keep] ** 2).sum(0) / 0.5)
    scores, index = (scores * keep).topk(min(config.detections, int(keep.sum())))
    return Detections(boxes[index].numpy(), scores.numpy(), classes[index].numpy())


def raw_outputs(
    weights: dict[str, Tensor], prepare: Standardizer, photos: Photos, cache: FeatureCache
) -> dict[str, list[Raw]]:
    student = Student(weights)
    return {
        source: [run(student, prepare([cache.get(view)]), view) for view in map(served_view, samples)]
        for source, samples in photos.held_out.items()
    }


def summary(outputs: dict[str, list[Raw]], photos: Photos, config: HeadConfig = DEFAULT.head) -> str:
    parts = []
    for source, samples in photos.held_out.items():
        found = [select(raw, config) for raw in outputs[source]]
        placed = [
            f._replace(boxes=served_view(s).view.to_picture(f.boxes)) for s, f in zip(samples, found, strict=True)
        ]
        scores = score(samples, placed, photos.classes)
        parts.append(f"{source} {scores.map50:.3f} / {scores.map:.3f}")
    return ", ".join(parts)
