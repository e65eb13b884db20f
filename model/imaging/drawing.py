"""Boxes and captions on a picture."""

import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from model.errors import printable
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage

_PALETTE = (
    "#d7263d",
    "#1b7f3b",
    "#1f5fd0",
    "#b35c00",
    "#7b2cbf",
    "#00798c",
    "#c2188b",
    "#5f6b00",
    "#6d4c41",
    "#37474f",
)


class Mark(NamedTuple):
    box: Sequence[float]  # in the picture's full-size pixels
    caption: str
    colour: str


def class_colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def marks(found: Detections, classes: Sequence[str], colour: str | None = None) -> list[Mark]:
    """Captioned with class and score, and with the best on top. Without `colour`, each class has its own."""
    return [
        Mark(box, f"{classes[index]} {score:.2f}", colour or class_colour(index))
        for box, score, index in zip(*found.select(slice(None, None, -1)), strict=True)
    ]


def draw(picture: DecodedImage, marks: Iterable[Mark], longest_side: int | None = None) -> Image.Image:
    """Later marks cover earlier ones."""
    image = picture.pixels.copy()
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    zoom, unit = image.width / picture.width, max(image.size) / 640
    canvas, font = ImageDraw.Draw(image), ImageFont.load_default(max(11, 14 * unit))
    for mark in marks:
        xmin, ymin, xmax, ymax = (value * zoom for value in mark.box)
        canvas.rectangle((xmin, ymin, xmax, ymax), outline=mark.colour, width=max(2, round(2 * unit)))
        if caption := printable(mark.caption):
            _, _, width, height = canvas.textbbox((3, 2), caption, font)
            left, top = max(0, min(xmin, image.width - width - 3)), max(0, ymin - height - 2)
            canvas.rectangle((left, top, left + width + 3, top + height + 2), mark.colour)
            canvas.text((left + 3, top + 1), caption, "white", font)
    return image


def to_jpeg(image: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
