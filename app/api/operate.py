"""Routes for operators: versions, probes and metrics."""

import asyncio

from fastapi import APIRouter, Depends, Request, Response
from pydantic import ValidationError

from app import metrics
from app.api import parameters, reference
from app.api.credentials import HasApiKey, admin_token, api_key, right_key_or_none
from app.api.model_status import ModelStatus
from app.api.parts import parts_of
from app.api.schemas import Alive, ModelName, Pin, Ready, errors
from app.errors import ServiceError
from app.versions import lookup
from model.errors import UserError
from model.store import rollout
from model.store.full_check import check_fully
from model.store.manifest import BadVersionError, verify
from model.store.storage import StoreError

_CHOICES = "/models and /models/active take ?model=NAME. One version's readiness is /v2/models/NAME/versions/N/ready."
_LONGEST_PIN = 4096  # bytes. It is read outside the budget, so that a rollback gets through whatever the load

router = APIRouter(tags=["operate"], dependencies=[parameters.checked(_CHOICES, strict=True)], responses=errors(400))


@router.get("/models", dependencies=[Depends(api_key)], responses=errors(401, 404, 422, 503))
async def models(request: Request, model: ModelName = None) -> ModelStatus:
    """Every version of a model, why any was refused, and how a canary and a shadow fare."""
    parts = parts_of(request)
    served = lookup.model_named(parts.state, model)
    return ModelStatus.of(served, parts.state.names, parts.observer.shadow_of(served))


@router.put(
    "/models/active",
    dependencies=[Depends(admin_token)],
    responses=errors(401, 403, 404, 408, 409, 413, 415, 422, 503),
    # Read by hand, so that the token is checked before the body is, and a stalled body times out.
    openapi_extra=reference.json_body(Pin, {"version": "latest"}),
)
async def set_active(request: Request, model: ModelName = None) -> ModelStatus:
    """Pin a version, or follow the newest again. Every replica follows; `active` changes once the version is loaded."""
    parts = parts_of(request)
    try:
        version = Pin.model_validate_json(await parts.bodies.read(request, None, _LONGEST_PIN)).version
    except ValidationError:
        raise ServiceError(
            422, 'The body must be {"version": 2} or {"version": "latest"}, and no more. Name a model with ?model=NAME.'
        ) from None
    served = lookup.model_named(parts.state, model)
    store = parts.watcher.store(served.name)
    try:
        if version == "latest":
            await asyncio.to_thread(rollout.unpin, store)
        else:
            is_live = served.live and served.live.number == version
            if version in served.stored and not is_live and (reason := served.why_refused(version)):
                raise BadVersionError(f"Version {version} cannot be pinned. {reason}")
            await asyncio.to_thread(rollout.pin, store, version, verify if served.find(version) else check_fully)
    except UserError as error:
        raise ServiceError(409 if isinstance(error, BadVersionError | StoreError) else 404, str(error)) from None
    except OSError as error:
        raise ServiceError(
            409,
            f"The pin cannot be written: {error.strerror}. Run `rcnn-serve store pin` where it can.",
        ) from None
    await parts.reconciler.refresh()
    return await models(request, model)


@router.get("/healthz", responses=errors(503))
async def healthz(request: Request) -> Alive:
    """Whether the process answers, and has lost none of the tasks that it needs."""
    parts_of(request).liveness.check()
    return Alive()


@router.get("/readyz", responses=errors(503))
async def readyz(request: Request, has_key: HasApiKey) -> Ready:
    """Whether a version is loaded and warm. One broken model does not take the others out of service."""
    try:
        version = lookup.any_ready(parts_of(request).state)
    except ServiceError:
        if has_key:
            raise
        raise ServiceError(
            503, "The service is not ready. Its log says why, as does this route with the key."
        ) from None
    return Ready(model_version=version.number if version else None)


@router.get(
    "/metrics",
    dependencies=[Depends(right_key_or_none)],
    response_class=Response,
    responses=errors(401) | {200: {"content": {"text/plain": {}}}},
)
async def prometheus(has_key: HasApiKey) -> Response:
    """Metrics in Prometheus's text format. Those of each model, which name it and its classes, need the API key."""
    return Response(metrics.text(of_models=has_key), media_type="text/plain; version=0.0.4; charset=utf-8")
