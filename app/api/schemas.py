"""The JSON that the routes take and give."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from model.store.manifest import Manifest

Status = Literal["active", "loading", "available", "refused", "missing"]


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

    @classmethod
    def of(cls, version: int, status: Status, error: str | None, manifest: Manifest | None) -> "Version":
        known = manifest.model_dump(include={"classes", "metrics", "threshold"}) if manifest else {}
        return cls(
            version=version, status=status, error=error, **{"classes": [], "metrics": {}, "threshold": None} | known
        )


class Models(BaseModel):
    active: int | None
    pinned: int | None
    error: str | None = Field(description="Why nothing is served, or not the pinned version")
    versions: list[Version]


class Pin(BaseModel):
    version: Annotated[int, Field(strict=True, ge=1)] | Literal["latest"]


class Live(BaseModel):
    live: bool = True


class Ready(BaseModel):
    ready: bool = True
    model_version: int
