"""The JSON that the routes take and give."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from app.versions import status
from app.versions.served_model import ServedModel
from app.versions.status import Status, VersionState


class Error(BaseModel):
    error: str = Field(description="The cause, and the remedy")


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`."""
    return {status: {"model": Error} for status in statuses}


class Box(BaseModel):
    """In pixels of the upright image, from its top-left corner."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float


class Detection(BaseModel):
    label: str
    score: float
    box: Box


class Result(BaseModel):
    name: str
    width: int
    height: int
    detections: list[Detection] = Field(description="By falling score")


class Results(BaseModel):
    model_version: int
    results: list[Result] = Field(description="In the order of the request's images")


class Version(BaseModel):
    version: int
    status: Status
    error: str | None
    classes: list[str]
    metrics: dict[str, Any]
    threshold: float | None = Field(description="The recommended one, which /detect uses by default")
    backend: str | None = Field(None, description="What runs it, if it is loaded: tensorflow or onnx")
    precision: str | None = None
    device: str | None = None
    reason: str | None = Field(None, description="Why this backend and precision")

    @classmethod
    def of(cls, state: VersionState) -> "Version":
        fields: dict[str, Any] = {"classes": [], "metrics": {}, "threshold": None}
        if state.manifest:
            fields = state.manifest.model_dump(include={*fields})
        if state.runtime:
            fields |= {name: getattr(state.runtime, name) for name in ("backend", "precision", "device", "reason")}
        return cls(version=state.number, status=state.status, error=state.error, **fields)


class Models(BaseModel):
    active: int | None
    pinned: int | None
    error: str | None = Field(description="Why nothing is served, or not the pinned version")
    versions: list[Version]

    @classmethod
    def of(cls, model: ServedModel) -> "Models":
        return cls(
            active=model.live.version if model.live else None,
            pinned=model.catalogue.listing.pinned,
            error=model.problem(),
            versions=[Version.of(state) for state in status.of_versions(model.catalogue, model.loaded, model.live)],
        )


class Pin(BaseModel):
    version: Annotated[int, Field(strict=True, ge=1)] | Literal["latest"]


class Live(BaseModel):
    live: bool = True


class Ready(BaseModel):
    ready: bool = True
    model_version: int
