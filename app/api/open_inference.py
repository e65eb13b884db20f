"""The Open Inference Protocol, version 2, as KServe and Triton clients speak it."""

import uuid
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request, Response

from app import liveness
from app.api import tensors
from app.api.dependencies import TheIntake, TheModel, api_key
from app.api.schemas import Live, Ready, errors
from app.errors import ServiceError
from app.pipeline import detection
from app.pipeline.runner import Runner
from app.pipeline.ticket import Ticket
from model.inference.filtering import Filter

MODEL = "detector"

router = APIRouter(tags=["open inference protocol"])

Name = Annotated[str, Path(examples=[MODEL])]
_KEYED: dict[str, Any] = {"dependencies": [Depends(api_key)], "responses": errors(401, 404, 422, 503)}
_OPEN: dict[str, Any] = {"responses": errors(404, 422, 503)}


def _inline(schema: Any, definitions: dict[str, Any]) -> Any:
    """A model's schema without references, which would not resolve inside the OpenAPI document."""
    if isinstance(schema, list):
        return [_inline(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inline(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inline(value, definitions) for key, value in schema.items() if key != "$defs"}


_SCHEMA = tensors.InferRequest.model_json_schema()
_INFER: dict[str, Any] = {
    "dependencies": [Depends(api_key)],
    "responses": errors(400, 401, 404, 408, 413, 415, 422, 503, 504)
    | {200: {"content": {"application/octet-stream": {}}}},
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": _inline(_SCHEMA, _SCHEMA["$defs"])}},
        }
    },
}


def _addressed(request: Request, runner: Runner) -> Runner:
    name, version = request.path_params["name"], request.path_params.get("version", str(runner.version))
    if name != MODEL:
        raise ServiceError(404, f"There is no model named {name!r}. This service has one, named {MODEL!r}.")
    if version != str(runner.version):
        raise ServiceError(404, f"Version {version!r} is not loaded; version {runner.version} is.")
    return runner


def _with_and_without_version(method: str, tail: str, options: dict[str, Any], endpoint: Any) -> None:
    router.add_api_route(f"/v2/models/{{name}}{tail}", endpoint, methods=[method], **options)
    version = {"name": "version", "in": "path", "required": True, "schema": {"type": "string"}}
    extra = options.get("openapi_extra", {}) | {"parameters": [version]}
    router.add_api_route(
        f"/v2/models/{{name}}/versions/{{version}}{tail}",
        endpoint,
        methods=[method],
        **options | {"openapi_extra": extra},
    )


@router.get("/v2")
async def server_metadata(request: Request) -> dict[str, Any]:
    return {"name": "rcnn-serve", "version": request.app.version, "extensions": ["binary_tensor_data"]}


@router.get("/v2/health/live", responses=errors(503))
async def server_live() -> Live:
    liveness.check()
    return Live()


@router.get("/v2/health/ready", responses=errors(503))
async def server_ready(model: TheModel) -> Ready:
    return Ready(model_version=model.ready().version)


async def model_ready(name: Name, request: Request, model: TheModel) -> dict[str, Any]:
    _addressed(request, model.ready())
    return {"name": name, "ready": True}


async def model_metadata(name: Name, request: Request, model: TheModel) -> dict[str, Any]:
    versions = [str(_addressed(request, model.current()).version)]
    return {
        "name": name,
        "versions": versions,
        "platform": "tensorflow_savedmodel",
        "inputs": tensors.INPUTS,
        "outputs": tensors.OUTPUTS,
    }


async def infer(name: Name, request: Request, model: TheModel, intake: TheIntake) -> Response:
    """Like /detect. `threshold`, `max_detections` and `labels` are request parameters."""
    _addressed(request, model.current())

    async def work(ticket: Ticket) -> Response:
        runner = _addressed(request, ticket.runner)
        length = request.headers.get(tensors.HEADER_LENGTH)
        call, files = await ticket.parse(
            lambda body: tensors.read_request(body, length, ticket.settings.max_images),
            tensors.parsing_bytes(ticket.body, length),
        )
        request.state.ignored = list(call.options.model_extra or ())
        wanted = Filter(call.options.threshold, call.options.max_detections, [call.options.labels])
        outcomes = await detection.detect(ticket, files, wanted)
        identity = {"model_name": name, "model_version": str(runner.version), "id": uuid.uuid4().hex}
        header, binary = await ticket.memory.light.run(
            tensors.write_reply, call, outcomes, runner.manifest.classes, identity
        )
        if binary is None:
            return Response(header, media_type="application/json")
        return Response(
            header + binary, headers={tensors.HEADER_LENGTH: str(len(header))}, media_type="application/octet-stream"
        )

    return await intake.handle(request, model.current, work)


_with_and_without_version("GET", "", _KEYED, model_metadata)
_with_and_without_version("GET", "/ready", _OPEN, model_ready)
_with_and_without_version("POST", "/infer", _INFER, infer)
