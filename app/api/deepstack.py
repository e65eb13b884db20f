"""DeepStack's protocol, as Frigate, Home Assistant and Blue Iris speak it."""

import contextlib
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from app.api import uploads
from app.api.addressing import address
from app.api.dependencies import HasApiKey, TheIntake, is_api_key
from app.api.intake import Intake
from app.api.schemas import DETECTION_ERRORS
from app.errors import DEEPSTACK, ServiceError
from app.pipeline import detection
from app.pipeline.ticket import Ticket
from model import labels
from model.inference.filtering import Filter

router = APIRouter(prefix=DEEPSTACK, tags=["deepstack"], responses=DETECTION_ERRORS)

_FRIGATES_ROWS = 20  # it fails on more

Most = Annotated[int, Query(ge=1)]
Labels = Annotated[list[str] | None, Query(alias="labels", description="Only these classes; repeated, or with commas")]

_FIELDS = {
    "image": {"type": "string", "format": "binary"},
    "min_confidence": {"type": "number"},
    "api_key": {"type": "string"},
}
_FORM = {"schema": {"type": "object", "properties": _FIELDS, "required": ["image"]}}
_OPTIONS: dict[str, Any] = {
    "openapi_extra": {"requestBody": {"required": True, "content": {"multipart/form-data": _FORM}}}
}


class DeepStackPrediction(BaseModel):
    label: str
    confidence: float
    x_min: int
    y_min: int
    x_max: int
    y_max: int


class DeepStackReply(BaseModel):
    success: bool = True
    predictions: list[DeepStackPrediction]


@router.post("/detection", response_model=DeepStackReply, **_OPTIONS)
async def detect(
    request: Request, intake: TheIntake, has_key: HasApiKey, max_detections: Most = _FRIGATES_ROWS, only: Labels = None
) -> Response:
    """Best first, and in COCO's spellings."""
    return await _answer(request, intake, None, has_key, max_detections, only or [])


@router.post("/custom/{name}", response_model=DeepStackReply, **_OPTIONS)
async def detect_with(
    name: str,
    request: Request,
    intake: TheIntake,
    has_key: HasApiKey,
    max_detections: Most = _FRIGATES_ROWS,
    only: Labels = None,
) -> Response:
    """The same, with a named model."""
    return await _answer(request, intake, name, has_key, max_detections, only or [])


async def _answer(
    request: Request, intake: Intake, name: str | None, has_key: bool, most: int, only: list[str]
) -> Response:
    kind = request.headers.get("content-type", "")

    def key_in(body: bytes) -> bytes:
        with contextlib.suppress(ServiceError):
            return uploads.form(body, kind).fields.get("api_key", b"")
        return b""

    async def unlock(body: bytes) -> None:
        if not is_api_key(request, await intake.memory.parse(key_in, body, 2 * len(body))):
            raise ServiceError(401, "The API key is missing or wrong. Send it in the form's field api_key.")

    async def work(ticket: Ticket) -> Response:
        files, fields = await ticket.parse(lambda body: uploads.form(body, kind), 2 * len(ticket.body))
        uploads.check_not_text(files, fields.keys() & {"image"})
        if len(files) != 1:
            raise ServiceError(400, f"Send one multipart file, in the field image. This request has {len(files)}.")
        request.state.ignored = [field for field in fields if field not in _FIELDS]
        (outcome,) = await detection.detect(ticket, files, Filter(_threshold(fields), most, only))
        predictions = [
            DeepStackPrediction(
                label=labels.coco_spelling(box.label),
                confidence=box.score,
                **dict(zip(("x_min", "y_min", "x_max", "y_max"), map(round, box[2:]), strict=True)),
            )
            for box in outcome.boxes(ticket.runner.manifest.classes)
        ]
        return Response(DeepStackReply(predictions=predictions).model_dump_json(), media_type="application/json")

    return await intake.handle(request, address(request, name), work, None if has_key else unlock)


def _threshold(fields: dict[str, bytes]) -> float | None:
    if not (text := fields.get("min_confidence", b"").strip()):
        return None
    with contextlib.suppress(ValueError):
        if 0 <= (value := float(text.replace(b",", b"."))) <= 1:  # Windows programs write the locale's decimal mark
            return value
    raise ServiceError(422, "min_confidence must be a number from 0 to 1.")
