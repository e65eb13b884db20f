"""Messages between the service and a worker: two lengths, a JSON header, then the bytes of any arrays."""

import json
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from model.inference.backend import BackendChoice, DeviceChoice, PrecisionChoice

PREFIX = struct.Struct("<IQ")
WARNING = "warning: "  # begins a line of a worker's output that belongs in the service's log
TRYING_GPU = "trying_gpu"  # the only field of a message that says that a load is still getting on


class Order(NamedTuple):
    """The service's first message: what to load, and how."""

    folder: str
    device: DeviceChoice
    backend: BackendChoice
    precision: PrecisionChoice
    batch_sizes: dict[str, int]  # the largest, for "cpu" and for "gpu"
    another_is_serving: bool  # a version of the same model
    image_size: int | None


class Runtime(NamedTuple):
    """What runs the version. The worker sends it once loaded, and with each reply if a spare can take over."""

    backend: str
    precision: str
    gpu: str | None
    reason: str
    max_batch: int
    seconds_per_image: float

    @property
    def batches_at_once(self) -> int:
        """A GPU's next batch is sent, padded and copied to it while one runs."""
        return 2 if self.gpu else 1

    @property
    def device(self) -> str:
        return f"GPU ({self.gpu}, XLA)" if self.gpu else "CPU"


class Message(NamedTuple):
    fields: dict[str, Any]
    arrays: list[np.ndarray]

    def pack(self) -> list[bytes | memoryview]:
        layout = [(array.dtype.str, array.shape) for array in self.arrays]
        header = json.dumps([self.fields, layout]).encode()
        parts = [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in self.arrays]
        return [PREFIX.pack(len(header), sum(map(len, parts))) + header, *parts]

    @classmethod
    def unpack(cls, header: bytes, payload: bytes) -> "Message":
        fields, layout = json.loads(header)
        arrays, offset = [], 0
        for dtype, shape in layout:
            arrays.append(np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape))
            offset += arrays[-1].nbytes
        return cls(fields, arrays)
