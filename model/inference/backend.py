"""What every runtime offers: padded pixels and sizes in, detections out."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

import numpy as np

from model import extras
from model.config import MASK_SIDE, Shape
from model.errors import UserError
from model.imaging.detections import Detections

BackendChoice = Literal["auto", "tensorflow", "onnx"]
PrecisionChoice = Literal["auto", "float32", "float16", "int8"]
DeviceChoice = Literal["auto", "cpu", "gpu"]

INPUTS = ("images", "image_sizes")
OUTPUTS = ("boxes", "scores", "classes", "count")
DEFAULT_BATCH = {"cpu": 2, "gpu": 8}  # images in one call of a model

MASKS_AT_ONCE = 32  # boxes in one call of a mask head, which bounds its memory

# From an image's position in the batch and its detections, the boxes [K, 4] to outline. It may be asked twice.
Pick = Callable[[int, Detections], np.ndarray]
# An image's detections, and for each picked box uint8 [K, M, M]: on a grid over it, the chance of the object, of 255.
Outlined = tuple[Detections, np.ndarray]


class Backend(Protocol):
    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        """pixels uint8 [B, H, W, 3], and each image's size before padding."""

    def with_masks(self, pixels: np.ndarray, sizes: Sequence[Shape], pick: Pick) -> list[Outlined]:
        """Of a version that has a mask head. The trunk runs once, and the head only for the picked boxes."""


def outline(head: Callable[[np.ndarray], np.ndarray], boxes: np.ndarray) -> np.ndarray:
    """The masks of `Outlined`, from one image's head: boxes [1, R, 4] -> chances [1, R, M, M]."""
    masks = np.empty((len(boxes), MASK_SIDE, MASK_SIDE), np.uint8)
    for start in range(0, len(boxes), MASKS_AT_ONCE):
        part = slice(start, start + MASKS_AT_ONCE)
        masks[part] = head(np.asarray(boxes, np.float32)[None, part])[0] * 255 + 0.5
    return masks


def check_choices(backend: BackendChoice, precision: PrecisionChoice, device: DeviceChoice) -> None:
    if precision == "int8" and backend == "tensorflow":
        raise UserError("int8 runs under ONNX Runtime only. Choose the backend onnx, or another precision.")
    if precision == "float16" and (backend == "onnx" or device == "cpu"):
        raise UserError("float16 runs under TensorFlow on a GPU only. Choose another precision.")
    if device == "gpu" and (backend == "onnx" or precision == "int8"):
        raise UserError("ONNX Runtime and int8 run on the CPU only. Choose another device, or leave them at auto.")
    if backend == "tensorflow":
        extras.require("tensorflow", "The backend tensorflow")
