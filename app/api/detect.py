"""`POST /detect` and `POST /annotate`."""

from functools import partial
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, Depends, Request, Response

from app.api import calls, parameters, uploads
from app.api.credentials import api_key
from app.api.schemas import DETECTION_ERRORS, ModelName, Results, VersionNumber
from app.errors import ServiceError
from app.serving.query import Answer, Query, Upload
from model.errors import UserError
from model.inference.filtering import Filter, parse_threshold
from model.inference.prediction import MaskForm

router = APIRouter(
    tags=["detect"],
    dependencies=[Depends(api_key), parameters.checked(uploads.CHOICES, strict=True)],
    responses=DETECTION_ERRORS,
)

_FEW_DETECTIONS = 200  # writing them takes less than handing them to a thread
_FILE = {"type": "string", "format": "binary"}
_THRESHOLD = fastapi.Query(
    description="The lowest score: 0.5, or helmet=0.6 for one class. Default: the recommended ones"
)
_MAX_DETECTIONS = fastapi.Query(ge=1, description="For each image. Default: all")
_LABELS = fastapi.Query(description="Only these classes; repeated, or with commas")
_MASKS = fastapi.Query(description="Also outline each object, and give its area and rotated box. rle is COCO's")

Masks = Annotated[MaskForm | None, _MASKS]


def _body(about_files: str) -> dict[str, Any]:
    """Described by hand: a `File()` parameter would make FastAPI refuse raw bodies."""
    texts = {"type": "array", "minItems": 1, "items": {"type": "string", "description": "base64, or a data: URL"}}
    file = _FILE | {"description": about_files}  # for an array, /docs would offer "Add string item"
    schemas = {
        "multipart/form-data": {"type": "object", "properties": {"image": file}, "required": ["image"]},
        "application/octet-stream": _FILE,
        "application/json": {"type": "object", "properties": {"images": texts}, "required": ["images"]},
    }
    return {"requestBody": {"required": True, "content": {kind: {"schema": s} for kind, s in schemas.items()}}}


async def _filter(
    threshold: Annotated[list[str] | None, _THRESHOLD] = None,
    max_detections: Annotated[int | None, _MAX_DETECTIONS] = None,
    labels: Annotated[list[str] | None, _LABELS] = None,
    masks: Masks = None,
) -> Filter:
    texts = threshold or []
    parameters.once((f"threshold {name}".strip(), value) for name, _, value in (text.rpartition("=") for text in texts))
    try:
        return Filter(parse_threshold(texts), max_detections, labels or (), masks=bool(masks))
    except UserError as error:
        raise ServiceError(422, str(error)) from None


Wanted = Annotated[Filter, Depends(_filter)]


@router.post("/detect", response_model=Results, openapi_extra=_body("Repeat the field for more images"))
async def detect(
    request: Request, wanted: Wanted, masks: Masks = None, model: ModelName = None, version: VersionNumber = None
) -> Response:
    """Find objects in one or more images: multipart files under any field name, the raw body, or JSON."""
    async with calls.receive(request) as call:
        address = call.address(model, version)
        files = await _read(request, call)
        answer = await call.wait(call.parts.serving.detect(Query(address, files, wanted, call.deadline)))
        are_few = not masks and sum(len(prediction.scores) for prediction in answer.predictions) <= _FEW_DETECTIONS
        write = partial(_write, answer, masks or "polygons")
        text = write() if are_few else await call.parts.memory.light.run(write)
        return call.reply(Response(text, media_type="application/json"), answer)


@router.post(
    "/annotate",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {"schema": _FILE}}}},
    openapi_extra=_body("One image"),
)
async def annotate(
    request: Request, wanted: Wanted, model: ModelName = None, version: VersionNumber = None
) -> Response:
    """Return one image as a JPEG, with its detections drawn."""
    async with calls.receive(request) as call:
        address = call.address(model, version)
        files = await _read(request, call)
        if len(files) > 1:
            raise ServiceError(400, f"/annotate takes one image, not {len(files)}. Use /detect for several.")
        answer, drawn = await call.wait(call.parts.serving.annotate(Query(address, files, wanted, call.deadline)))
        return call.reply(Response(drawn, media_type="image/jpeg"), answer)


async def _read(request: Request, call: calls.Call) -> list[Upload]:
    await call.read()
    kind = request.headers.get("content-type", "")
    parse = partial(uploads.parse, content_type=kind, max_images=call.parts.settings.max_images)
    return await call.parse(parse, uploads.parsing_bytes(call.body, kind))


def _write(answer: Answer, masks: MaskForm) -> str:
    results = [prediction.to_dict(masks) for prediction in answer.predictions]
    reply = {"model": answer.model, "model_version": answer.version, "results": results}
    return Results.model_validate(reply).model_dump_json(exclude_none=True)
