"""The student's targets and losses. Both heads train on one backward pass."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recipes.default_model import geometry
from recipes.default_model.geometry import iou, take
from recipes.default_model.student import HEAD_DELTAS, Student
from recipes.default_model.teacher import Labelled
from training.datasets.records import Kind
from training.inputs.examples import Example

_HARD_CELLS = 48  # of each map: the RPN's highest scores train, beside its positives
_REGIONS = (72, 48)  # in each pass of the head
_UNLABELLED_SHARE = 0.15  # background may be an object that nobody labelled, so such a class counts as it in part


class Truth(NamedTuple):
    boxes: Tensor  # [B, G, 4]
    kinds: Tensor  # [B, G], of Kind; -1 for padding
    targets: Tensor  # [B, G, K]
    trust: Tensor  # [B, G], in the box's edges
    background: Tensor  # [B, K + 1]: the log of how far each class counts as background
    sizes: Tensor  # [B, 2]


def truth_of(examples: Sequence[Example], labelled: Sequence[Labelled]) -> Truth:
    count, classes = max(1, *(len(each.targets) for each in labelled)), labelled[0].targets.shape[1]
    shape = len(examples), count
    boxes, kinds, targets, trust = (
        np.zeros((*shape, 4)),
        np.full(shape, -1),
        np.zeros((*shape, classes)),
        np.zeros(shape),
    )
    background = np.zeros((len(examples), classes + 1))
    for row, (example, each) in enumerate(zip(examples, labelled, strict=True)):
        # With every box an object and none too cut, `targets` tells which of them the view shows.
        objects = replace(each.sample, kinds=np.zeros_like(each.sample.kinds))
        shown, index = replace(example, sample=objects, least_visible=0).targets()
        whole, index, end = replace(example, sample=objects).targets()[1] > 0, index - 1, len(index)
        own = each.sample.kinds[index]
        boxes[row, :end], targets[row, :end] = shown, each.targets[index]
        kinds[row, :end] = np.where(whole | (own != Kind.OBJECT), own, Kind.DIFFICULT)
        trust[row, :end] = np.where(each.by_people[index], 1, 0.5)
        background[row] = [0] + [-1e4] * each.exhaustive + [math.log(_UNLABELLED_SHARE)] * (classes - each.exhaustive)
    sizes = [example.view.size for example in examples]
    return Truth(*(torch.tensor(v, dtype=torch.float32) for v in (boxes, kinds, targets, trust, background, sizes)))


def losses(student: Student, features: list[Tensor], truth: Truth) -> Tensor:
    """The RPN's score and box losses, then the head's class, box and IoU losses."""
    maps = student.neck(features)
    levels = student.rpn(maps)
    rpn = sum(_rpn_losses(student, maps[n], n, logits, truth) for n, (logits, _) in enumerate(levels))
    boxes, valid = geometry.propose(levels, maps, truth.sizes, candidates=160)
    shaken = geometry.decode(0.1 * torch.randn_like(truth.boxes), truth.boxes)
    boxes = torch.cat([boxes, geometry.clip(shaken, truth.sizes)], 1)
    valid, cells, head = torch.cat([valid, truth.kinds == Kind.OBJECT], 1), geometry.flatten(maps), 0
    for regions, weight in zip(_REGIONS, (1.0, 0.7), strict=True):
        parts, boxes, valid = _head_losses(student, maps, cells, boxes, valid, truth, regions)
        head = head + weight * parts
    return torch.cat([rpn / max(4 * len(truth.boxes), int((truth.kinds == Kind.OBJECT).sum())), head])


def _ignored(boxes: Tensor, truth_boxes: Tensor, kinds: Tensor) -> Tensor:
    """Of boxes [..., 1, 4], against their images' labelled boxes [..., G, 4]."""
    inside = geometry.intersection(boxes, truth_boxes) > 0.5 * geometry.area(boxes)
    return (((kinds == Kind.DIFFICULT) & (iou(boxes, truth_boxes) >= 0.45)) | ((kinds == Kind.CROWD) & inside)).any(-1)


def _rpn_losses(student: Student, level: Tensor, number: int, dense_logits: Tensor, truth: Truth) -> Tensor:
    """An object's positives are the two anchor shapes most like it, at the cells around its centre.

    They learn the IoU of the box that they give, under the quality focal loss (Li et al. 2020).
    """
    (batch, rows, columns, _), stride, per_cell = level.shape, 8 << number, geometry.ANCHORS_PER_CELL
    image, which = (truth.kinds == Kind.OBJECT).nonzero().T
    objects = truth.boxes[image, which]
    centre, half = (objects[:, :2] + objects[:, 2:]) / 2, (objects[:, 2:] - objects[:, :2]) / 2
    sides = geometry.HALF_SIDES.flatten(0, 1)
    shapes = iou(torch.cat([-half, half], 1)[:, None], torch.cat([-sides, sides], 1)).topk(2).indices  # [N, 2]
    shifts = torch.cartesian_prod(torch.arange(-1, 2), torch.arange(-1, 2))
    place = (centre / stride).round().long()[:, None] + shifts  # [N, 9, 2]
    near = ((place * stride - centre[:, None]).abs() <= (0.6 * half).clamp(min=0.75 * stride)[:, None]).all(-1)
    near &= ((place >= 0) & (place < torch.tensor([columns, rows]))).all(-1)
    chosen = near[..., None] & (shapes // per_cell == number)[:, None]  # [N, 9, 2]
    cell = (image[:, None] * rows + place[..., 1]) * columns + place[..., 0]
    owner = torch.full([batch * rows * columns * per_cell], -1)
    owners = chosen.nonzero()[:, 0]
    owner[(cell[..., None] * per_cell + (shapes % per_cell)[:, None])[chosen]] = owners

    hard = dense_logits.view(batch, -1, per_cell).amax(2).topk(_HARD_CELLS).indices
    cells = torch.cat([cell[chosen.any(2)], (hard + torch.arange(batch)[:, None] * rows * columns).flatten()]).unique()
    logits, deltas = student.rpn_at(level, cells)
    index = (cells[:, None] * per_cell + torch.arange(per_cell)).flatten()
    anchors = geometry.anchors(number, rows, columns)
    boxes, owner, images = geometry.decode(deltas, anchors[index % len(anchors)]), owner[index], index // len(anchors)
    positive = owner >= 0
    found, wanted = boxes[positive], objects[owner[positive]]
    weight, target = torch.full_like(logits, 1 / 10), torch.zeros_like(logits)
    weight[positive] = (10 * 2 * near.sum(1)[owner[positive]]) ** -0.5  # small objects have fewer positives
    target[positive] = iou(found.detach(), wanted)
    loud = (~positive & (logits > -2)).nonzero()[:, 0]
    weight[loud] *= ~_ignored(boxes.detach()[loud, None], truth.boxes[images[loud]], truth.kinds[images[loud]])
    focal = (
        functional.binary_cross_entropy_with_logits(logits, target, reduction="none") * (logits.sigmoid() - target) ** 2
    )
    return torch.stack([(weight * focal).sum(), (weight[positive] * (1 - geometry.giou(found, wanted))).sum()])


def _head_losses(
    student: Student, maps: list[Tensor], cells: Tensor, boxes: Tensor, valid: Tensor, truth: Truth, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """One pass over `count` of the boxes: its losses, the boxes that it makes, and which of those are real."""
    overlap, match = iou(boxes[:, :, None], truth.boxes[:, None]).where((truth.kinds == Kind.OBJECT)[:, None], 0).max(2)
    positive = valid & (overlap >= 0.5)
    valid = positive | (valid & ~_ignored(boxes[:, :, None], truth.boxes[:, None], truth.kinds[:, None]))
    # An object with many proposals gives fewer of them, and the RPN's better boxes are drawn a little more often.
    peers = take(torch.zeros_like(truth.kinds).scatter_add(1, match, positive.float()), match)
    odds = torch.where(positive, (6 / peers.clamp(min=1)).clamp(max=4), torch.linspace(1.5, 0.6, boxes.shape[1]))
    index = (torch.rand_like(odds) ** (1 / odds)).where(valid, -1).topk(count).indices
    boxes, valid, positive, overlap, match = (take(v, index) for v in (boxes, valid, positive, overlap, match))

    output = student.head(maps, cells, boxes)
    logs = output.logits.log_softmax(-1)
    as_object = -(take(truth.targets, match) * logs[..., 1:]).sum(-1)
    as_background = -(logs + truth.background[:, None]).logsumexp(-1)
    classification = torch.where(positive, as_object, as_background)[valid].sum() / (len(boxes) * count)

    refined = geometry.clip(geometry.decode(output.deltas.detach() / HEAD_DELTAS, boxes), truth.sizes)
    near = valid & (overlap >= 0.4)
    wanted, trust = (
        take(truth.boxes, match)[near],
        take(truth.trust, match)[near] / near.sum().clamp(min=8 * len(boxes)),
    )
    found = geometry.decode(output.deltas[near] / HEAD_DELTAS, boxes[near])
    edges = ((found - wanted).abs() / (wanted[:, 2:] - wanted[:, :2]).clamp(min=4).repeat(1, 2)).sum(1)
    box = trust @ (1.5 * (1 - geometry.giou(found, wanted)) + 0.5 * edges)
    quality = functional.binary_cross_entropy_with_logits(
        output.iou_logits[near], iou(refined[near], wanted), reduction="none"
    )
    return torch.stack([1.5 * classification, box, trust @ quality]), refined, valid
