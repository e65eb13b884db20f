"""Anchors, box coding, proposals and pooling for the PyTorch student, with the product's conventions."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from model.presets import DEFAULT

_RPN, _POOL = DEFAULT.rpn, DEFAULT.head.pool_size
ANCHORS_PER_CELL = len(_RPN.anchor_sizes[0]) * len(_RPN.anchor_ratios)
# [level, anchor, 2]: half the width and half the height
HALF_SIDES = torch.tensor(
    [[(s / r**0.5 / 2, s * r**0.5 / 2) for r in _RPN.anchor_ratios for s in sizes] for sizes in _RPN.anchor_sizes]
).round()


@functools.cache
def anchors(level: int, rows: int, columns: int) -> Tensor:
    y, x = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    centres = torch.stack([x, y], -1)[:, :, None] * (8 << level)
    return torch.cat([centres - HALF_SIDES[level], centres + HALF_SIDES[level]], -1).view(-1, 4)


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Tensor, b: Tensor) -> Tensor:
    width, height = (
        (torch.minimum(a[..., n + 2], b[..., n + 2]) - torch.maximum(a[..., n], b[..., n])).relu() for n in (0, 1)
    )
    return width * height


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Of boxes that broadcast."""
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared).clamp(min=1e-6)


def giou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    union = (area(a) + area(b) - shared).clamp(min=1e-6)
    hull = area(torch.cat([torch.minimum(a[..., :2], b[..., :2]), torch.maximum(a[..., 2:], b[..., 2:])], -1))
    return shared / union - 1 + union / hull.clamp(min=1e-6)


def decode(deltas: Tensor, references: Tensor) -> Tensor:
    size = references[..., 2:] - references[..., :2]
    centre = references[..., :2] + (0.5 + deltas[..., :2]) * size
    half = 0.5 * size * deltas[..., 2:].clamp(max=math.log(1000 / 16)).exp()
    return torch.cat([centre - half, centre + half], -1)


def clip(boxes: Tensor, sizes: Tensor) -> Tensor:
    return torch.minimum(boxes.relu(), sizes.flip(1).repeat(1, 2)[:, None])


def take(values: Tensor, index: Tensor) -> Tensor:
    return values[torch.arange(len(values))[:, None], index]


def survivors(rivals: Tensor, valid: Tensor) -> Tensor:
    """Greedy NMS, from which sorted boxes overlap too much [B, N, N]."""
    beats, keep = rivals.triu(1).float(), valid
    while not torch.equal(keep, refined := valid & ((keep.float()[:, None] @ beats)[:, 0] == 0)):
        keep = refined
    return keep


def propose(
    levels: list[tuple[Tensor, Tensor]], maps: list[Tensor], sizes: Tensor, candidates: int
) -> tuple[Tensor, Tensor]:
    """Boxes [B, R, 4] by falling score, and which of them are real."""
    boxes, scores = [], []
    for level, (logits, deltas) in enumerate(levels):
        best, index = logits.topk(candidates)
        found = clip(decode(take(deltas, index), anchors(level, *maps[level].shape[1:3])[index]), sizes)
        planar = found.permute(2, 0, 1).contiguous().permute(1, 2, 0)  # each coordinate in a run of its own
        rivals = iou(planar[:, :, None], planar[:, None]) > _RPN.nms_iou
        boxes.append(found)
        scores.append(best.where(survivors(rivals, (found[..., 2:] - found[..., :2] >= 1e-3).all(-1)), -math.inf))
    best, index = torch.cat(scores, 1).topk(_RPN.proposals)
    return take(torch.cat(boxes, 1), index), best > -math.inf


def flatten(maps: list[Tensor]) -> Tensor:
    return torch.cat([level.flatten(0, 2) for level in maps[:2]])


class _Sample(torch.autograd.Function):
    """Weighted sums of four rows each. Autograd's own gradient for that sorts the indices first."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, cells: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(cells, index, weights)
        return functional.embedding_bag(index, cells, per_sample_weights=weights, mode="sum")

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, upstream: Tensor) -> tuple[Tensor, None, None]:
        cells, index, weights = context.saved_tensors
        order = index.flatten().argsort()
        starts = torch.searchsorted(index.flatten()[order], torch.arange(len(cells)))
        shares = weights.flatten()[order]
        return functional.embedding_bag(order // 4, upstream, starts, mode="sum", per_sample_weights=shares), None, None


def roi_align(cells: Tensor, shapes: Sequence[torch.Size], boxes: Tensor) -> Tensor:
    """One sample in each bin, from the map that suits the box's size: [B, R, P * P * C]."""
    level = (area(boxes) >= 224**2).long()
    sides = torch.tensor([[width, height] for _, height, width, _ in shapes])[level][..., None]  # [B, R, 2, 1]
    start, end = (boxes / (8 << level)[..., None]).unflatten(-1, (2, 2))[..., None].unbind(2)
    position = torch.minimum(start + (end - start).clamp(min=1) * (torch.arange(_POOL) + 0.5) / _POOL, sides - 1)
    low = position.long()
    x, y = torch.stack([low, torch.minimum(low + 1, sides - 1)], -1).unbind(2)  # [B, R, P, 2]
    across, down = torch.stack([low + 1 - position, position - low], -1).unbind(2)
    origin = level * math.prod(shapes[0][:3]) + torch.arange(len(boxes))[:, None] * sides.prod(2)[..., 0]
    index = (origin[..., None, None] + y * sides[:, :, :1])[:, :, :, None, :, None] + x[:, :, None, :, None]
    weights = down[:, :, :, None, :, None] * across[:, :, None, :, None]
    return _Sample.apply(cells, index.view(-1, 4), weights.view(-1, 4)).view(*boxes.shape[:2], -1)


def box_means(level: Tensor, boxes: Tensor) -> Tensor:
    shares = []
    for axis, count in ((1, level.shape[1]), (0, level.shape[2])):
        edges = torch.arange(count)
        covered = (
            torch.minimum(boxes[..., axis + 2, None], edges + 1) - torch.maximum(boxes[..., axis, None], edges)
        ).relu()
        shares.append(covered / covered.sum(-1, keepdim=True).clamp(min=1e-6))
    return (shares[0][..., None] * shares[1][:, :, None]).flatten(2) @ level.flatten(1, 2)
