"""From what a request names to the model and the version that answer it."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastapi import Query, Request

from app.errors import ServiceError
from app.pipeline.runner import Runner
from app.versions.registry import Registry
from app.versions.served_model import ServedModel

SIDE_HEADER, KEY_HEADER = "X-Rollout-Side", "X-Rollout-Key"

ModelName = Annotated[str | None, Query(description="A model of the store. Default: the one named detector")]
VersionNumber = Annotated[int | None, Query(ge=1, lt=10**18, description="Default: the live one, or the canary")]


class Address(NamedTuple):
    model: ServedModel
    choose: Callable[[], Runner]


def registry_of(request: Request) -> Registry:
    registry: Registry = request.app.state.registry
    return registry


def address(request: Request, name: str | None, version: int | None = None) -> Callable[[], Address]:
    """Nothing is looked up until the result is called."""

    def find() -> Address:
        side = request.headers.get(SIDE_HEADER, "").lower()
        if side not in ("", "live", "canary"):
            raise ServiceError(400, f"{SIDE_HEADER} must be live or canary.")
        model = registry_of(request).get(name)
        return Address(model, model.route(version, side, request.headers.get(KEY_HEADER)))

    return find
