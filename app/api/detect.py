"""`POST /detect` and `POST /annotate`."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from app.api import uploads
from app.api.dependencies import TheIntake, api_key
from app.api.intake import Ticket
from app.api.schemas import Box, Detection, Result, Results, errors
from app.errors import ServiceError
from app.pipeline import detection
from app.pipeline.detection import Outcome
from model.inference.filtering import Filter

router = APIRouter(
    tags=["detect"], dependencies=[Depends(api_key)], responses=errors(400, 401, 408, 413, 415, 422, 503, 504)
)

_FILE = {"type": "string", "format": "binary"}


def _body(files: dict[str, Any]) -> dict[str, Any]:
    """Described by hand: a `File()` parameter would make FastAPI refuse raw bodies."""
    texts = {"type": "array", "minItems": 1, "items": {"type": "string", "description": "base64, or a data: URL"}}
    schemas = {
        "multipart/form-data": {"type": "object", "properties": {"image": files}, "required": ["image"]},
        "application/octet-stream": _FILE,
        "application/json": {"type": "object", "properties": {"images": texts}, "required": ["images"]},
    }
    return {"requestBody": {"required": True, "content": {kind: {"schema": s} for kind, s in schemas.items()}}}


async def _filter(
    threshold: Annotated[float | None, Query(ge=0, le=1, description="Default: the version's recommended one")] = None,
    max_detections: Annotated[int | None, Query(ge=1, description="For each image. Default: all")] = None,
    labels: Annotated[list[str] | None, Query(description="Only these classes; repeated, or with commas")] = None,
) -> Filter:
    return Filter(threshold, max_detections, labels or ())


Wanted = Annotated[Filter, Depends(_filter)]


async def _uploads(request: Request, ticket: Ticket, body: bytes) -> list[uploads.Upload]:
    return await ticket.in_pool(
        uploads.parse, body, request.headers.get("content-type", ""), ticket.settings.max_images
    )


def _result(outcome: Outcome, classes: list[str]) -> Result:
    detections = [
        Detection(label=classes[index], score=round(score, 5), box=Box(xmin=x0, ymin=y0, xmax=x1, ymax=y1))
        for (x0, y0, x1, y1), score, index in zip(
            outcome.found.boxes.astype(float).round(2).tolist(),
            outcome.found.scores.tolist(),
            outcome.found.classes.tolist(),
            strict=True,
        )
    ]
    return Result(name=outcome.name, width=outcome.width, height=outcome.height, detections=detections)


@router.post("/detect", response_model=Results, openapi_extra=_body({"type": "array", "items": _FILE}))
async def detect(request: Request, intake: TheIntake, wanted: Wanted) -> Response:
    """Find objects in one or more images: multipart files under any field name, the raw body, or JSON."""

    async def work(ticket: Ticket, body: bytes) -> str:
        outcomes = await detection.detect(ticket, await _uploads(request, ticket, body), wanted)
        version, classes = ticket.runner.version, ticket.runner.manifest.classes
        return await ticket.in_pool(
            lambda: Results(model_version=version, results=[_result(o, classes) for o in outcomes]).model_dump_json()
        )

    return Response(await intake.handle(request, work), media_type="application/json")


@router.post(
    "/annotate",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {"schema": _FILE}}}},
    openapi_extra=_body(_FILE),
)
async def annotate(request: Request, intake: TheIntake, wanted: Wanted) -> Response:
    """Return one image as a JPEG, with its detections drawn."""

    async def work(ticket: Ticket, body: bytes) -> Response:
        first, *others = await _uploads(request, ticket, body)
        if others:
            raise ServiceError(400, f"/annotate takes one image, not {1 + len(others)}. Use /detect for several.")
        drawn = await detection.annotate(ticket, first, wanted)
        return Response(drawn, media_type="image/jpeg", headers={"X-Model-Version": str(ticket.runner.version)})

    return await intake.handle(request, work)
