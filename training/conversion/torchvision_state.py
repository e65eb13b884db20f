"""From a torchvision Faster R-CNN's state dict to this project's weights."""

import re
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from model import pretrained
from model.errors import UserError
from model.presets import PRESETS
from training.conversion import torch_file

Tensors = dict[str, np.ndarray]

_OWN_KEY = re.compile(r"(.*?)(backbone\.body|rpn\.head|roi_heads)\.")
# Before torchvision 0.13, these convolutions were not wrapped in containers.
_RENAMED = {
    r"(backbone\.fpn\.\w+_blocks\.\d)\.(weight|bias)": r"\1.0.\2",
    r"(rpn\.head\.conv)\.(weight|bias)": r"\1.0.0.\2",
}
_CLASSIFIER = "roi_heads.box_predictor.cls_score"


def read(path: Path) -> Tensors:
    """The state dict in a file, under today's names and without any wrapper's prefix."""
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    tensors = _find(pretrained.read_safetensors(path) if is_safetensors else torch_file.read(path))
    if not tensors:
        raise UserError(
            f"{path} holds no state dict of a torchvision Faster R-CNN. "
            "If it is a whole pickled model, save it with torch.save(model.state_dict(), ...) instead."
        )
    prefix = min((match[1] for name in tensors if (match := _OWN_KEY.match(name))), key=len)
    renamed = {}
    for name, value in tensors.items():
        current = name.removeprefix(prefix)
        for old, new in _RENAMED.items():
            current = re.sub(f"^{old}$", new, current)
        renamed[current] = value
    return renamed


def _find(content: Any) -> Tensors:
    """Breadth first, and an average of the weights only if there is nothing else."""
    pending, seen = deque([content]), set()
    while pending:
        mapping = pending.popleft()
        if not isinstance(mapping, Mapping) or id(mapping) in seen:
            continue
        seen.add(id(mapping))
        tensors = {str(name): value for name, value in mapping.items() if isinstance(value, np.ndarray)}
        if any(map(_OWN_KEY.match, tensors)):
            return tensors
        pending += [mapping[name] for name in sorted(mapping, key=lambda name: "ema" in str(name))]
    return {}


def recognise(tensors: Tensors) -> tuple[str, int]:
    """The preset, and the number of classes without the background."""
    weight = tensors.get(f"{_CLASSIFIER}.weight")
    if weight is None:
        raise UserError(f"The checkpoint lacks the tensor {_CLASSIFIER}.weight.")
    if weight.ndim != 2 or len(weight) < 2:
        raise UserError(f"The checkpoint's tensor {_CLASSIFIER}.weight has the shape {list(weight.shape)}.")
    is_v2 = any(re.match(r"roi_heads\.box_head\.\d", name) for name in tensors)
    return "resnet50-fpn-v2" if is_v2 else "resnet50-fpn", len(weight) - 1


def to_state(tensors: Tensors, preset: str, shapes: Mapping[str, tuple[int, ...]], epsilon: float) -> Tensors:
    config, state = PRESETS[preset].config, pretrained.TorchState(tensors, shapes, epsilon)

    def block(ours: str, theirs: str) -> None:
        state.conv(ours, f"{theirs}.0", f"{theirs}.1" if config.frozen_norms else None)

    state.trunk("backbone.body.")
    for index, stride in enumerate((4, 8, 16, 32)):
        block(f"neck.lateral{stride}", f"backbone.fpn.inner_blocks.{index}")
        block(f"neck.blend{stride}", f"backbone.fpn.layer_blocks.{index}")
    for index in range(config.rpn.depth):
        state.conv(f"rpn.conv{index}", f"rpn.head.conv.{index}.0")
    state.conv("rpn.objectness", "rpn.head.cls_logits")
    state.conv("rpn.regression", "rpn.head.bbox_pred")
    for index in range(config.head.convolutions):
        block(f"head.conv{index}", f"roi_heads.box_head.{index}")
    for index, name in enumerate(["5"] if config.head.convolutions else ["fc6", "fc7"]):
        state.dense(f"head.dense{index}", f"roi_heads.box_head.{name}", 1 if index else config.head.pool_size)
    state.dense("head.classifier", _CLASSIFIER)
    state.dense("head.regression", "roi_heads.box_predictor.bbox_pred")

    if extra := sorted(state.unused):
        raise UserError(f"The checkpoint holds the tensor {extra[0]}, which {preset} lacks ({len(extra)} such in all).")
    if broken := [name for name, value in state.converted.items() if not np.isfinite(value).all()]:
        raise UserError(f"The weights for {broken[0]} are not finite. The training diverged, or --epsilon is too low.")
    return state.converted
