"""The audit's page: a crop around each doubt."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from model.imaging import drawing, images
from model.imaging.inputs import read_file
from training.curation.doubts import Doubt
from training.reporting import pages

MOST_SHOWN = 300

_SIDE = 280
_LABEL, _MODEL = "#ffd23f", "#3ddbff"


def render(title: str, root: Path, doubts: Sequence[Doubt]) -> str:
    shown, by_image, crops = doubts[:MOST_SHOWN], defaultdict(list), dict[Doubt, bytes]()
    for doubt in shown:
        by_image[doubt.image].append(doubt)
    for name, own in by_image.items():
        pixels = images.decode(read_file(root / name)).pixels
        crops |= {doubt: drawing.to_jpeg(_crop(pixels, doubt), 80) for doubt in own}
    rows = [(doubt, crops[doubt]) for doubt in shown]
    return pages.render("audit.html", title=title, rows=rows, total=len(doubts), colours=(_LABEL, _MODEL))


def _crop(pixels: Image.Image, doubt: Doubt) -> Image.Image:
    xmin, ymin, xmax, ymax = doubt.box
    side = round(max(1.8 * max(xmax - xmin, ymax - ymin), 64))
    left, top = round((xmin + xmax - side) / 2), round((ymin + ymax - side) / 2)
    crop = pixels.crop((left, top, left + side, top + side)).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    for box, colour in ((doubt.box, _LABEL if doubt.label else _MODEL), (doubt.suggested_box, _MODEL)):
        if box:
            corners = [(value - start) * _SIDE / side for value, start in zip(box, (left, top) * 2, strict=True)]
            ImageDraw.Draw(crop).rectangle(corners, outline=colour, width=2)
    return crop
