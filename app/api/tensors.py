"""The Open Inference Protocol's request and reply bodies, with Triton's binary extension."""

import json
import math
import struct
import uuid
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from app.api import parameters, uploads
from app.errors import ServiceError
from app.serving.query import Answer, Upload

HEADER_LENGTH = "Inference-Header-Content-Length"
INPUTS = [{"name": "images", "datatype": "BYTES", "shape": [-1]}]
OUTPUTS: list[dict[str, Any]] = [
    {"name": "boxes", "datatype": "FP32", "shape": [-1, -1, 4]},
    {"name": "scores", "datatype": "FP32", "shape": [-1, -1]},
    {"name": "classes", "datatype": "INT32", "shape": [-1, -1]},
    {"name": "labels", "datatype": "BYTES", "shape": [-1, -1]},
    {"name": "count", "datatype": "INT32", "shape": [-1]},
]
CHOICES = (
    'Put threshold, max_detections and labels in the request\'s "parameters", and every image in its one input. '
    "Name a model and a version as in /v2/models/NAME/versions/N."
)
_LENGTH = struct.Struct("<I")
_LONGEST_NAME = 4096


class _InputParameters(BaseModel, extra="allow"):
    binary_data_size: int | None = Field(None, ge=0)


class _Input(BaseModel, extra="allow"):
    name: str = Field(max_length=_LONGEST_NAME)
    shape: list[Annotated[int, Field(ge=-(2**63), lt=2**63)]] = Field(max_length=2)
    datatype: Literal["BYTES"] = Field(description="Each element is an image file; in JSON, as base64")
    parameters: _InputParameters | None = None
    data: list[str] | list[list[str]] | None = None


class _OutputParameters(BaseModel, extra="allow"):
    binary_data: bool | None = None


class _Output(BaseModel, extra="allow"):
    name: Literal["boxes", "scores", "classes", "labels", "count"]
    parameters: _OutputParameters | None = None


class _Parameters(BaseModel, extra="allow"):
    threshold: float | None = Field(None, ge=0, le=1)
    max_detections: int | None = Field(None, ge=1)
    labels: str = Field("", max_length=100_000)
    binary_data_output: bool = False


class InferRequest(BaseModel, extra="allow"):
    id: str | None = Field(None, max_length=_LONGEST_NAME)
    model_name: str | None = Field(None, description="KServe's client repeats the path's")
    model_version: str | int | None = Field(None, description="If given, the one that answers")
    parameters: _Parameters | None = None
    inputs: list[_Input] = Field(min_length=1, max_length=1)
    outputs: list[_Output] | None = None

    @property
    def options(self) -> _Parameters:
        return self.parameters or _Parameters.model_validate({})


def parsing_bytes(body: bytes, header_length: str | None) -> int:
    end = _json_end(body, header_length)
    return uploads.json_bytes(body[:end]) + len(body) - end


def _json_end(body: bytes, header_length: str | None) -> int:
    if header_length is None:
        return len(body)
    if not (header_length.isdecimal() and len(header_length) < 16 and int(header_length) <= len(body)):
        raise ServiceError(400, f"{HEADER_LENGTH} must be a number of bytes within the body.")
    return int(header_length)


def read_request(
    body: bytes, header_length: str | None, max_images: int
) -> tuple[InferRequest, list[Upload], list[str]]:
    """The request, its images, and the names of the fields that are ignored."""
    end = _json_end(body, header_length)
    try:
        request = InferRequest.model_validate(uploads.load_json(body[:end]))
    except ValidationError as error:
        raise uploads.invalid(error, "The model takes one BYTES input of image files.") from None
    return (
        request,
        _files(request.inputs[0], body, end, max_images),
        parameters.sift(parameters.undeclared(request), CHOICES),
    )


def _files(tensor: _Input, body: bytes, end: int, max_images: int) -> list[Upload]:
    count = math.prod(tensor.shape)
    uploads.check_count(max(count, 0), max_images)
    if tensor.parameters and tensor.parameters.binary_data_size is not None:
        if tensor.parameters.binary_data_size != len(body) - end:
            raise ServiceError(
                400,
                f"binary_data_size is {tensor.parameters.binary_data_size}, but {len(body) - end} bytes follow.",
            )
        if tensor.data:
            raise ServiceError(400, f"{tensor.name} has both data and binary data. Send every image in one of them.")
        return _split(body, end, count, tensor.name)
    if end < len(body):
        raise ServiceError(400, f"{len(body) - end} bytes follow the JSON, but {tensor.name} has no binary_data_size.")
    texts = [text for row in tensor.data or [] for text in (row if isinstance(row, list) else [row])]
    tensor.data = None  # the request outlives its parsing
    if len(texts) != count:
        raise ServiceError(400, f"{tensor.name} has the shape {tensor.shape}, but {len(texts)} elements.")
    return [uploads.from_base64(f"{tensor.name}[{index}]", text) for index, text in enumerate(texts)]


def _split(body: bytes, position: int, count: int, name: str) -> list[Upload]:
    files = []
    for index in range(count):
        start = position + _LENGTH.size
        position = start + int.from_bytes(body[position:start], "little")
        files.append(Upload(f"{name}[{index}]", body[start:position]))
    if position != len(body):
        raise ServiceError(400, f"The binary data of {name} is not {count} files, each after its length in 4 bytes.")
    return files


def write_reply(request: InferRequest, answer: Answer) -> tuple[bytes, bytes | None]:
    """The JSON, and what follows it if any output is binary. Rows are padded to the longest."""
    count = np.array([len(prediction.scores) for prediction in answer.predictions], "<i4")
    shape = len(count), count.max()
    boxes, scores, indices = np.zeros((*shape, 4), "<f4"), np.zeros(shape, "<f4"), np.full(shape, -1, "<i4")
    for row, prediction in enumerate(answer.predictions):
        boxes[row, : count[row]], scores[row, : count[row]], indices[row, : count[row]] = prediction.detections[:3]
    labels = np.array([*answer.classes, ""], object)[indices]
    arrays = {"boxes": boxes, "scores": scores, "classes": indices, "labels": labels, "count": count}
    datatypes = {output["name"]: output["datatype"] for output in OUTPUTS}

    outputs, blobs = [], []
    asked = request.outputs or [_Output.model_validate({"name": name}) for name in arrays]
    for wanted in {output.name: output for output in asked}.values():
        array = arrays[wanted.name]
        output: dict[str, Any] = {"name": wanted.name, "datatype": datatypes[wanted.name], "shape": array.shape}
        binary = wanted.parameters.binary_data if wanted.parameters else None
        if request.options.binary_data_output if binary is None else binary:
            blobs.append(_pack_texts(array) if wanted.name == "labels" else array.tobytes())
            output["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            output["data"] = array.ravel().tolist()
        outputs.append(output)
    identity = uuid.uuid4().hex if request.id is None else request.id
    reply = {"model_name": answer.model, "model_version": str(answer.version), "id": identity, "outputs": outputs}
    return json.dumps(reply).encode(), b"".join(blobs) if blobs else None


def _pack_texts(array: np.ndarray) -> bytes:
    return b"".join(_LENGTH.pack(len(encoded := text.encode())) + encoded for text in array.ravel())
