"""The parameters and the JSON that several routes take and give."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, Field

ModelName = Annotated[str | None, Query(description="A model of the store. Default: the one named detector")]
VersionNumber = Annotated[int | None, Query(ge=1, lt=10**18, description="Default: the live one, or the canary")]


class Error(BaseModel):
    error: str = Field(description="The cause, and the remedy")


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`."""
    return {status: {"model": Error} for status in statuses}


DETECTION_ERRORS = errors(400, 401, 404, 408, 413, 415, 422, 503, 504)


class Box(BaseModel):
    """In pixels of the upright image, from its top-left corner."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float


class Polygons(BaseModel):
    polygons: list[list[float]] = Field(description="x, y, x, y... around each part. A cut leads to each hole")


class RunLengths(BaseModel):
    """COCO's RLE, as pycocotools reads it."""

    size: tuple[int, int] = Field(description="The image's height and width")
    counts: str


class RotatedBox(BaseModel):
    """The smallest around the outline."""

    x: float = Field(description="Of its centre")
    y: float
    width: float = Field(description="Its longer side")
    height: float
    angle: float = Field(description="Degrees clockwise on the screen, from the x axis to the longer side: [-90, 90)")


class Detection(BaseModel):
    label: str
    score: float
    box: Box
    mask: Polygons | RunLengths | None = Field(None, description="Only with masks=, as are area and rotated_box")
    area: int | None = Field(None, description="The mask's pixels")
    rotated_box: RotatedBox | None = None


class Result(BaseModel):
    name: str
    width: int
    height: int
    detections: list[Detection] = Field(description="By falling score")


class Results(BaseModel):
    model: str = Field(description="The name of the one that answered")
    model_version: int
    results: list[Result] = Field(description="In the order of the request's images")


class Pin(BaseModel, extra="forbid"):
    version: Annotated[int, Field(strict=True, ge=1)] | Literal["latest"]


class Alive(BaseModel):
    live: bool = True


class Ready(BaseModel):
    ready: bool = True
    model_version: int | None = Field(description="None if only named models are served")
