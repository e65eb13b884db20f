"""Contact sheets that show how a dataset was read: a sample of each class, and every image that had a problem."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw

from model.imaging import drawing, images
from model.imaging.captions import Caption
from model.outputs import guard
from model.outputs.own_files import SHEETS_INDEX
from training.datasets.records import Dataset, Kind, Sample

_TILE, _CAPTION, _GAP = 320, 34, 6  # pixels
_COLUMNS, _PER_SHEET = 4, 12
_IGNORED = "#757575"


def draw_sheets(dataset: Dataset, folder: Path) -> int:
    """Returns the number of sheets."""
    samples = {sample.name: sample for split in dataset.splits.values() for sample in split}
    sheets = dict(_plan(dataset, samples))
    guard.claim(folder, [SHEETS_INDEX, *sheets])
    # First, so that no sheet is ever taken for data.
    guard.write(folder / SHEETS_INDEX, json.dumps({"format": 1, "sheets": sheets}, indent=1).encode())
    for name, captions in sheets.items():
        rows, columns = -(-len(captions) // _COLUMNS), min(len(captions), _COLUMNS)
        sheet = Image.new("RGB", (columns * (_TILE + _GAP), rows * (_TILE + _CAPTION + _GAP)), "white")
        for position, (image, caption) in enumerate(captions.items()):
            row, column = divmod(position, _COLUMNS)
            tile = _tile(dataset, image, samples.get(image), caption)
            sheet.paste(tile, (column * (_TILE + _GAP), row * (_TILE + _CAPTION + _GAP)))
        guard.write(folder / name, drawing.to_jpeg(sheet))
    return len(sheets)


def _plan(dataset: Dataset, samples: dict[str, Sample]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each sheet's name, and the captions of its images."""
    showing = defaultdict(list)
    for sample in sorted(samples.values(), key=lambda sample: sample.digest):  # a shuffle that is always the same
        for index in set(sample.classes.tolist()):
            showing[index].append(sample.name)
    for index, name in enumerate(dataset.classes):
        slug = re.sub(r"\W+", "-", name).strip("-")[:40]
        yield f"class-{index + 1:03}-{slug}.jpg", dict.fromkeys(showing[index][:_PER_SHEET], name)
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for problem in dataset.problems:
        if problem.image:
            kinds[problem.image][problem.kind] = None
    # Unlabelled images can be thousands, and come last.
    flagged = sorted(kinds, key=lambda image: (image not in samples, image))
    for page, start in enumerate(range(0, len(flagged), _PER_SHEET), 1):
        yield (
            f"problems-{page:03}.jpg",
            {image: ", ".join(kinds[image]) for image in flagged[start : start + _PER_SHEET]},
        )


def _tile(dataset: Dataset, image: str, sample: Sample | None, caption: str) -> Image.Image:
    tile = Image.new("RGB", (_TILE, _TILE + _CAPTION), "#eeeeee")
    canvas = ImageDraw.Draw(tile)
    for line, text in enumerate((image[-48:], caption)):
        Caption(text, 12).draw(canvas, 3, _TILE + 1 + 16 * line, "black")
    try:
        picture = images.decode((dataset.root / image).read_bytes(), lambda width, height: _TILE / max(width, height))
    except (images.ImageError, OSError):
        canvas.text((_TILE / 2, _TILE / 2), "cannot be read", "black", anchor="mm", font_size=12)
        return tile
    rows = zip(sample.boxes, sample.classes, sample.kinds, sample.every_outline, strict=True) if sample else ()
    marks = [
        drawing.Mark(box, dataset.classes[index], drawing.class_colour(index), outline)
        if kind == Kind.OBJECT
        else drawing.Mark(box, "ignored", _IGNORED, outline)
        for box, index, kind, outline in rows
    ]
    drawn = drawing.draw(picture, marks, _TILE)
    tile.paste(drawn, ((_TILE - drawn.width) // 2, (_TILE - drawn.height) // 2))
    return tile
