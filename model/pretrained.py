"""Third-party weights: finding the file, and reading PyTorch's layout into ours."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
from safetensors import SafetensorError, safe_open
from tqdm import tqdm

from model.errors import UserError
from model.files import sha256
from model.presets import PRESETS, HubFile

WEIGHTS_VARIABLE = "DETECTOR_WEIGHTS_DIR"


class _Progress(tqdm):  # type: ignore[type-arg]
    """A bar on a terminal. Elsewhere, such as in the service's log, a line every two seconds."""

    def __init__(self, **options: Any) -> None:
        self._is_bar = sys.stdout.isatty()
        super().__init__(
            desc="Downloading pretrained weights",
            total=options.get("total"),
            initial=options.get("initial", 0),
            file=sys.stdout,
            mininterval=0.1 if self._is_bar else 2,
            leave=self._is_bar,
            unit="B",
            unit_scale=True,
        )

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if self._is_bar:
            super().display(msg, pos)
        elif msg is None and self.total:
            print(f"{self.desc}: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB", flush=True)

    def update_transfer(self, _: int) -> None:
        """With this method, the hub's client does not open a second bar."""


def fetch(source: HubFile) -> Path:
    """The file from $DETECTOR_WEIGHTS_DIR, the hub's cache or the hub, in that order."""
    relative = f"{source.repository}/{source.filename}"
    folder = os.environ.get(WEIGHTS_VARIABLE)
    # Every model's file has the same name, so one that lies in the folder itself can only be a trunk.
    is_trunk = any(source == preset.trunk for preset in PRESETS.values())
    names = [relative, source.filename] if is_trunk else [relative]
    supplied = [Path(folder, name) for name in names] if folder else []
    cached = huggingface_hub.try_to_load_from_cache(source.repository, source.filename, revision=source.revision)
    path = next((path for path in supplied if path.is_file()), Path(cached) if isinstance(cached, str) else None)
    address = f"https://huggingface.co/{source.repository}/resolve/{source.revision}/{source.filename}"
    if path is None:
        try:
            path = Path(
                huggingface_hub.hf_hub_download(
                    source.repository, source.filename, revision=source.revision, tqdm_class=_Progress
                )
            )
        except Exception as error:  # the hub's client passes on those of its HTTP library, too
            raise UserError(
                f"Cannot download {relative} ({type(error).__name__}). Fetch {address} elsewhere, "
                f"save it as <folder>/{relative}, and set {WEIGHTS_VARIABLE}=<folder>."
            ) from error
    if sha256(path) != source.sha256:
        raise UserError(f"{path} is not the expected file: its SHA-256 differs. Replace it with {address}.")
    return path


def read_safetensors(path: Path, prefix: str = "") -> dict[str, np.ndarray]:
    try:
        with safe_open(path, "numpy") as file:
            return {
                key.removeprefix(prefix): file.get_tensor(key) for key in list(file.keys()) if key.startswith(prefix)
            }
    except (SafetensorError, OSError, TypeError) as error:
        raise UserError(f"Cannot read {path} as a safetensors file: {error}") from error


class TorchState:
    """A PyTorch state dict, handed out layer by layer in this project's layout. Errors use PyTorch's names."""

    def __init__(
        self, tensors: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]], epsilon: float
    ) -> None:
        self.unused = {name: value for name, value in tensors.items() if not name.endswith("num_batches_tracked")}
        self.converted: dict[str, np.ndarray] = {}
        self._shapes, self._epsilon = shapes, epsilon

    def _pop(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in self.unused:
            raise UserError(f"The checkpoint lacks the tensor {name}.")
        value = self.unused.pop(name)
        if value.shape != shape:
            raise UserError(f"The checkpoint's tensor {name} has the shape {list(value.shape)}, not {list(shape)}.")
        return value.astype(np.float32)

    def conv(self, ours: str, theirs: str, norm: str | None = None) -> None:
        height, width, inputs, outputs = self._shapes[f"{ours}.kernel"]
        kernel = self._pop(f"{theirs}.weight", (outputs, inputs, height, width))
        self.converted[f"{ours}.kernel"] = kernel.transpose(2, 3, 1, 0)
        if norm is None:
            self.converted[f"{ours}.bias"] = self._pop(f"{theirs}.bias", (outputs,))
            return
        gain, bias, mean, variance = (
            self._pop(f"{norm}.{part}", (outputs,)) for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + np.float32(self._epsilon))
        self.converted |= {f"{ours}.scale": scale, f"{ours}.bias": bias - mean * scale}

    def dense(self, ours: str, theirs: str, pooled: int = 1) -> None:
        """`pooled` is the side of the grid that this layer flattens; PyTorch does so channels first."""
        inputs, outputs = self._shapes[f"{ours}.kernel"]
        grid = (outputs, inputs // pooled**2, pooled, pooled)
        name = f"{theirs}.weight"
        as_convolution = name in self.unused and self.unused[name].ndim == 4
        kernel = self._pop(name, grid if as_convolution else (outputs, inputs)).reshape(grid)
        self.converted[f"{ours}.kernel"] = kernel.transpose(2, 3, 1, 0).reshape(inputs, outputs)
        self.converted[f"{ours}.bias"] = self._pop(f"{theirs}.bias", (outputs,))

    def layer_norm(self, ours: str, theirs: str) -> None:
        for part, name in (("gain", "weight"), ("bias", "bias")):
            self.converted[f"{ours}.{part}"] = self._pop(f"{theirs}.{name}", self._shapes[f"{ours}.{part}"])

    def trunk(self, prefix: str = "") -> None:
        for name in self._shapes:
            if not (match := re.fullmatch(r"trunk\.(.+)\.kernel", name)):
                continue
            layer = match[1]
            if layer.startswith("features"):
                self.conv(f"trunk.{layer}", prefix + layer)
            elif layer.endswith("downsample"):
                self.conv(f"trunk.{layer}", f"{prefix}{layer}.0", f"{prefix}{layer}.1")
            else:
                self.conv(f"trunk.{layer}", prefix + layer, prefix + layer.replace("conv", "bn"))


def trunk_state(path: Path, prefix: str, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """The pretrained part of a detector whose weights have `shapes`."""
    state = TorchState(read_safetensors(path, prefix) or read_safetensors(path), shapes, epsilon=1e-5)
    state.trunk()
    if "trunk.features.0.kernel" in shapes:
        # VGG-16's two hidden layers become the box head. timm and torchvision name them differently.
        timm = "pre_logits.fc1.weight" in state.unused
        state.dense("head.dense0", "pre_logits.fc1" if timm else "classifier.0", pooled=7)
        state.dense("head.dense1", "pre_logits.fc2" if timm else "classifier.3")
    return state.converted | (_encoder_state(path, shapes) if "encoder.projection.kernel" in shapes else {})


def _encoder_state(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    state = TorchState(read_safetensors(path, "model."), shapes, epsilon=0)
    state.dense("encoder.projection", "input_projection")
    for ours in sorted({name.split(".")[1] for name in shapes if name.startswith("encoder.layer")}):
        theirs = f"encoder.layers.{ours.removeprefix('layer')}"
        for part in ("q_proj", "k_proj", "v_proj", "out_proj"):
            state.dense(f"encoder.{ours}.{part}", f"{theirs}.self_attn.{part}")
        for part in ("fc1", "fc2"):
            state.dense(f"encoder.{ours}.{part}", f"{theirs}.{part}")
        state.layer_norm(f"encoder.{ours}.norm1", f"{theirs}.self_attn_layer_norm")
        state.layer_norm(f"encoder.{ours}.norm2", f"{theirs}.final_layer_norm")
    return state.converted
