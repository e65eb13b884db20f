"""Messages between the service and a worker: two lengths, a JSON header, then the bytes of any arrays."""

import json
import math
import struct
from typing import Any, NamedTuple

import numpy as np

PREFIX = struct.Struct("<IQ")


class Message(NamedTuple):
    fields: dict[str, Any]
    arrays: list[np.ndarray]

    def pack(self) -> bytes:
        layout = [(array.dtype.str, array.shape) for array in self.arrays]
        header = json.dumps([self.fields, layout]).encode()
        parts = [array.tobytes() for array in self.arrays]
        return b"".join([PREFIX.pack(len(header), sum(map(len, parts))), header, *parts])

    @classmethod
    def unpack(cls, header: bytes, payload: bytes) -> "Message":
        fields, layout = json.loads(header)
        arrays, offset = [], 0
        for dtype, shape in layout:
            arrays.append(np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape))
            offset += arrays[-1].nbytes
        return cls(fields, arrays)
