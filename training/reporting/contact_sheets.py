"""Contact sheets that show how a dataset was read: a sample of each class, and every image that had a problem."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from model.errors import UserError, printable
from model.files import write_atomically
from model.imaging import drawing, images
from training.datasets.folder import SHEETS_INDEX
from training.datasets.records import Dataset, Kind, Sample

_TILE, _CAPTION, _GAP = 320, 34, 6  # pixels
_COLUMNS, _PER_SHEET = 4, 12
_IGNORED = "#757575"
_OURS = re.compile(r"(class|problems)-\d+[\w-]*\.jpg")


def draw_sheets(dataset: Dataset, folder: Path) -> int:
    """Returns the number of sheets."""
    samples = {sample.name: sample for split in dataset.splits.values() for sample in split}
    root, target = dataset.root.resolve(), folder.resolve()
    # The index makes readers pass over its folder, which must not hide any data.
    if target.is_relative_to(root) and not (target / SHEETS_INDEX).exists() and any(target.glob("*")):
        raise UserError(f"{folder} holds files of the dataset. Draw into a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / SHEETS_INDEX).exists():
        for stale in (path for path in folder.iterdir() if _OURS.fullmatch(path.name)):
            stale.unlink()
    sheets = dict(_plan(dataset, samples))
    write_atomically(folder / SHEETS_INDEX, json.dumps({"format": 1, "sheets": sheets}, indent=1).encode())
    for name, captions in sheets.items():
        rows, columns = -(-len(captions) // _COLUMNS), min(len(captions), _COLUMNS)
        sheet = Image.new("RGB", (columns * (_TILE + _GAP), rows * (_TILE + _CAPTION + _GAP)), "white")
        for position, (image, caption) in enumerate(captions.items()):
            row, column = divmod(position, _COLUMNS)
            tile = _tile(dataset, image, samples.get(image), caption)
            sheet.paste(tile, (column * (_TILE + _GAP), row * (_TILE + _CAPTION + _GAP)))
        write_atomically(folder / name, drawing.to_jpeg(sheet), durable=False)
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
    canvas, font = ImageDraw.Draw(tile), ImageFont.load_default(12)
    canvas.text((3, _TILE + 2), f"{printable(image)[-48:]}\n{printable(caption)}", "black", font)
    try:
        picture = images.decode((dataset.root / image).read_bytes(), lambda width, height: _TILE / max(width, height))
    except (images.ImageError, OSError):
        canvas.text((_TILE / 2, _TILE / 2), "cannot be read", "black", font, anchor="mm")
        return tile
    marks = [
        drawing.Mark(box, dataset.classes[index], drawing.class_colour(index))
        if kind == Kind.OBJECT
        else drawing.Mark(box, "ignored", _IGNORED)
        for box, index, kind in (zip(sample.boxes, sample.classes, sample.kinds, strict=True) if sample else ())
    ]
    drawn = drawing.draw(picture, marks, _TILE)
    tile.paste(drawn, ((_TILE - drawn.width) // 2, (_TILE - drawn.height) // 2))
    return tile
