"""Outlines, boxes and captions on a picture."""

import io
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from model.imaging import outlines
from model.imaging.captions import Caption
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage
from model.imaging.outlines import Outline
from model.imaging.placing import Layout

# All dark, for white captions and a white edge.
_PALETTE = "#d7263d #1b7f3b #1f5fd0 #b35c00 #7b2cbf #00798c #c2188b #5f6b00 #6d4c41 #37474f".split()  # noqa: SIM905
_SMALLEST_TEXT = 10
_TINT = 110  # of 255: how much of an object's own colours its outline's fill hides


class Mark(NamedTuple):
    box: Sequence[float]  # in the picture's full-size pixels
    caption: str
    colour: str
    outline: Outline | None = None


def class_colour(index: int) -> str:
    return _PALETTE[index % len(_PALETTE)]


def marks(found: Detections, classes: Sequence[str], colour: str | None = None) -> list[Mark]:
    """Captioned with class and score, and with the best on top. Without `colour`, each class has its own."""
    return [
        Mark(box, f"{classes[index]} {score:.2f}", colour or class_colour(index), outline)
        for box, score, index, outline in zip(found.boxes, found.scores, found.classes, found.outlines(), strict=True)
    ][::-1]


def draw(picture: DecodedImage, marks: Iterable[Mark], longest_side: int | None = None) -> Image.Image:
    """Later marks lie on top, and their captions are placed first. One with no room, even smaller, is left out."""
    image, marks = picture.pixels.copy(), list(marks)
    if longest_side:
        image.thumbnail((longest_side, longest_side))
    zoom = image.width / picture.width
    boxes = np.array([mark.box for mark in marks], float).reshape(-1, 4) * zoom
    canvas, line, text = ImageDraw.Draw(image), max(2, round(2 * unit(image))), _text_size(image)
    edge = math.ceil(line / 3)
    for mark in marks:
        if mark.outline:
            _tint(image, outlines.moved(mark.outline, lambda points: points * zoom), mark.colour, edge)
    for box in boxes:  # so that a box shows on its own colour
        canvas.rectangle((*box[:2] - edge, *box[2:] + edge), outline="white", width=line + edge)
    for box, mark in zip(boxes, marks, strict=True):
        canvas.rectangle(tuple(box), outline=mark.colour, width=line)
    layout = Layout(image.size, boxes)
    for box, mark in zip(boxes[::-1], marks[::-1], strict=True):
        for size in (text, max(_SMALLEST_TEXT, round(0.7 * text))) if mark.caption else ():
            caption = Caption(mark.caption, size)
            if (place := layout.place(box, caption.width + 6, caption.height + 3)) is not None:
                _plate(canvas, caption, place[0], place[1], mark.colour)
                break
    return image


def _tint(image: Image.Image, outline: Outline, colour: str, edge: int) -> None:
    canvas = ImageDraw.Draw(image, "RGBA")
    for rings in outlines.loops(outline):  # Pillow cuts a coordinate down to the pixel that it lies in
        canvas.polygon(outlines.joined(rings).ravel().tolist(), (*ImageColor.getrgb(colour), _TINT))
        for ring in rings:
            canvas.line(np.vstack([ring, ring[:1]]).ravel().tolist(), "white", edge, "curve")


def unit(image: Image.Image) -> float:
    """What lines and text grow by. It is 1 at 640x480, and goes by the area, since a strip has no room for more."""
    return math.sqrt(image.width * image.height / (640 * 480))


def tag(image: Image.Image, text: str, x: float, y: float, colour: str, below: bool = False) -> float:
    """White text on a colour, above the point or below it, and within the image. Returns its bottom."""
    caption = Caption(text, _text_size(image))
    width, height = caption.width + 6, caption.height + 3
    left, top = max(0, min(x, image.width - width)), max(0, min(y if below else y - height, image.height - height))
    _plate(ImageDraw.Draw(image), caption, left, top, colour)
    return top + height


def _text_size(image: Image.Image) -> int:
    return max(11, round(14 * unit(image)))


def _plate(canvas: ImageDraw.ImageDraw, caption: Caption, left: float, top: float, colour: str) -> None:
    canvas.rectangle((left, top, left + caption.width + 5, top + caption.height + 2), colour)
    caption.draw(canvas, left + 3, top + 1, "white")


def to_jpeg(image: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
