"""What every runtime offers: padded pixels and sizes in, detections out."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np

from model import extras
from model.config import Shape
from model.errors import UserError
from model.imaging.detections import Detections

BackendChoice = Literal["auto", "tensorflow", "onnx"]
PrecisionChoice = Literal["auto", "float32", "float16", "int8"]
DeviceChoice = Literal["auto", "cpu", "gpu"]

INPUTS = ("images", "image_sizes")
OUTPUTS = ("boxes", "scores", "classes", "count")
DEFAULT_BATCH = {"cpu": 2, "gpu": 8}  # images in one call of a model


class Backend(Protocol):
    def __call__(self, pixels: np.ndarray, sizes: Sequence[Shape]) -> list[Detections]:
        """pixels uint8 [B, H, W, 3], and each image's size before padding."""


def check_choices(backend: BackendChoice, precision: PrecisionChoice, device: DeviceChoice) -> None:
    if precision == "int8" and backend == "tensorflow":
        raise UserError("int8 runs under ONNX Runtime only. Choose the backend onnx, or another precision.")
    if precision == "float16" and (backend == "onnx" or device == "cpu"):
        raise UserError("float16 runs under TensorFlow on a GPU only. Choose another precision.")
    if device == "gpu" and (backend == "onnx" or precision == "int8"):
        raise UserError("ONNX Runtime and int8 run on the CPU only. Choose another device, or leave them at auto.")
    if backend == "tensorflow":
        extras.require("tensorflow", "The backend tensorflow")
