"""The default preset's neck, RPN and box head in PyTorch, with a backward pass that is cut down for a CPU.

Weights have the product's names and layout, and `bundle` scores them in the product.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.presets import DEFAULT
from recipes.default_model import geometry
from training.inputs.features import CodedMap

STRIDES = (8, 16)
HEAD_DELTAS = torch.tensor([10.0, 10.0, 5.0, 5.0])
_WIDTH, _CONTEXT, _POOL = DEFAULT.neck_channels, DEFAULT.head.context, DEFAULT.head.pool_size
_READERS = {"neck.lateral8": 0, "neck.lateral16": 1, "neck.lateral32": 2, "neck.context": 2, "neck.encoded.hidden": 3}


class HeadOutput(NamedTuple):
    logits: Tensor  # [B, R, K + 1]
    deltas: Tensor  # [B, R, 4]
    iou_logits: Tensor  # [B, R]


def initial_weights(classes: int) -> dict[str, Tensor]:
    first, second = DEFAULT.head.widths
    hidden, anchors = 4 * _WIDTH, geometry.ANCHORS_PER_CELL
    layers = {
        **{f"neck.lateral{stride}": (1, 1, 64 * stride, _WIDTH) for stride in (8, 16, 32)},
        **dict.fromkeys(("neck.blend0", "neck.blend1", "rpn.conv0"), (3, 3, _WIDTH, _WIDTH)),
        "neck.upsample": (1, 1, _WIDTH, 4 * _WIDTH),
        "neck.context": (1, 1, 2048, _CONTEXT),
        "neck.encoded.hidden": (1, 1, 256, hidden),
        "neck.encoded.lateral": (1, 1, hidden, _WIDTH),
        "neck.encoded.context": (1, 1, hidden, _CONTEXT),
        "rpn.objectness": (1, 1, _WIDTH, anchors),
        "rpn.regression": (1, 1, _WIDTH, 4 * anchors),
        "head.dense0": (_WIDTH * _POOL**2, first),
        "head.context": (_CONTEXT, first),
        "head.dense1": (first, second),
        "head.classifier": (second + _CONTEXT, classes + 1),
        "head.regression": (second, 4),
        "head.iou": (second, 1),
    }
    weights = {}
    for name, shape in layers.items():
        predicts = name.endswith(("objectness", "regression", "classifier", "iou"))
        weights[f"{name}.kernel"] = torch.randn(shape) * (0.005 if predicts else math.prod(shape[:-1]) ** -0.5)
        weights[f"{name}.bias"] = torch.zeros(shape[-1])
    weights["rpn.objectness.bias"] -= 4
    weights["head.classifier.bias"][0] = 4
    norms = dict.fromkeys(("neck.norm8", "neck.norm16", "neck.norm32", "neck.encoded.norm"), _WIDTH)
    for name, width in (norms | {"head.context_norm": _CONTEXT}).items():
        weights |= {
            f"{name}.gain": torch.full([width], 0.5 if name == "neck.norm8" else 1.0),
            f"{name}.bias": torch.zeros(width),
        }
    return weights


class Standardizer:
    """Centres and scales each input channel, which helps the optimizer. `fold` moves that into the first layers."""

    def __init__(self, examples: Sequence[list[CodedMap]]) -> None:
        self._means, self._deviations = [], []
        for level in zip(*examples, strict=True):
            cells = np.concatenate([each.values()[::2, ::2].reshape(-1, each.codes.shape[-1]) for each in level])
            self._means.append(torch.from_numpy(cells.mean(0)))
            self._deviations.append(torch.from_numpy(np.sqrt(cells.var(0) + 0.5 * cells.var(0).mean())))

    def __call__(self, batch: Sequence[list[CodedMap]], dropout: float = 0) -> list[Tensor]:
        maps = []
        for level, mean, deviation in zip(zip(*batch, strict=True), self._means, self._deviations, strict=True):
            x = torch.empty(len(level), *level[0].codes.shape)
            for row, each in zip(x, level, strict=True):
                step, low = torch.from_numpy(each.affine)
                gain = functional.dropout(1 / deviation, dropout)
                row.copy_(torch.from_numpy(each.codes))
                torch.addcmul((low - mean) * gain, row, step * gain, out=row)
            maps.append(x)
        return maps

    def fold(self, weights: dict[str, Tensor]) -> dict[str, np.ndarray]:
        state = {name: value.detach().clone() for name, value in weights.items()}
        for name, level in _READERS.items():
            state[f"{name}.kernel"] /= self._deviations[level][:, None]
            state[f"{name}.bias"] -= self._means[level] @ state[f"{name}.kernel"][0, 0]
        return {name: value.numpy() for name, value in state.items()}


class Student:
    """Maps are [B, H, W, C]."""

    def __init__(self, weights: dict[str, Tensor], dropout: float = 0) -> None:
        self._weights, self._dropout = weights, dropout

    def _dense(self, name: str, x: Tensor) -> Tensor:
        kernel, bias = self._weights[f"{name}.kernel"], self._weights[f"{name}.bias"]
        return torch.addmm(bias, x.flatten(0, -2), kernel.flatten(0, -2)).view(*x.shape[:-1], -1)

    def _conv(self, name: str, x: Tensor) -> Tensor:
        kernel = self._weights[f"{name}.kernel"].permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return functional.conv2d(x.permute(0, 3, 1, 2), kernel, self._weights[f"{name}.bias"], padding=1).permute(
            0, 2, 3, 1
        )

    def _lateral(self, name: str, norm: str, x: Tensor) -> Tensor:
        gain, bias = self._weights[f"{norm}.gain"], self._weights[f"{norm}.bias"]
        return functional.group_norm(self._dense(name, x).permute(0, 3, 1, 2), 8, gain, bias).permute(0, 2, 3, 1)

    def neck(self, maps: list[Tensor]) -> list[Tensor]:
        fine, middle, top = (
            self._lateral(f"neck.lateral{s}", f"neck.norm{s}", x) for s, x in zip((8, 16, 32), maps, strict=False)
        )
        hidden = self._dense("neck.encoded.hidden", maps[3]).relu()
        top = top + self._lateral("neck.encoded.lateral", "neck.encoded.norm", hidden)
        context = self._dense("neck.context", maps[2]) + self._dense("neck.encoded.context", hidden)
        x = middle + top.repeat_interleave(2, 1).repeat_interleave(2, 2)
        x = self._conv("neck.blend0", x).relu()
        x = (x + self._conv("neck.blend1", x)).relu()
        spread = self._dense("neck.upsample", x).unflatten(3, (2, 2 * _WIDTH)).transpose(2, 3).reshape(fine.shape)
        return [(spread + fine).relu(), x, context]

    @torch.no_grad()
    def rpn(self, maps: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """For each level, logits [B, A] and deltas [B, A, 4]."""
        hidden = [self._conv("rpn.conv0", level).relu_() for level in maps[:2]]
        return [
            (self._dense("rpn.objectness", x).flatten(1), self._dense("rpn.regression", x).view(len(x), -1, 4))
            for x in hidden
        ]

    def rpn_at(self, level: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The same at some cells [N] of the flattened batch, with a gradient that costs no more than they do."""
        _, height, width, _ = level.shape
        shift = torch.arange(-1, 2)
        y, x = (cells // width % height)[:, None, None] + shift[:, None], (cells % width)[:, None, None] + shift
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        index = torch.where(inside, cells[:, None, None] + shift[:, None] * width + shift, 0)
        patches = level.flatten(0, 2).index_select(0, index.flatten()) * inside.reshape(-1, 1)
        hidden = self._dense("rpn.conv0", patches.view(len(cells), 9 * _WIDTH)).relu()
        return self._dense("rpn.objectness", hidden).flatten(), self._dense("rpn.regression", hidden).view(-1, 4)

    def head(self, maps: list[Tensor], cells: Tensor, boxes: Tensor) -> HeadOutput:
        """`cells` is `geometry.flatten(maps)`."""
        means = geometry.box_means(maps[2], boxes / 32)
        gain, bias = self._weights["head.context_norm.gain"], self._weights["head.context_norm.bias"]
        context = functional.dropout(functional.layer_norm(means, [_CONTEXT], gain, bias), self._dropout)
        pooled = geometry.roi_align(cells, [level.shape for level in maps[:2]], boxes)
        x = (self._dense("head.dense0", pooled) + self._dense("head.context", context)).relu()
        x = self._dense("head.dense1", x).relu()
        logits = self._dense("head.classifier", torch.cat([functional.dropout(x, self._dropout), context], -1))
        return HeadOutput(logits, self._dense("head.regression", x), self._dense("head.iou", x)[..., 0])
