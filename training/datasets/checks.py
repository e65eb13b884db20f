"""One entry against its image: is the image whole, which frame are the boxes in, and which are usable?"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from model.imaging import images, outlines
from model.imaging.detections import shared_areas
from model.imaging.outlines import Outline
from training.datasets import likeness, shapes
from training.datasets.records import Entry, Findings, Label, Traced

_SLACK = 1.5  # pixels that a box may stick out without a remark: tools round differently

_Move = Callable[[np.ndarray], np.ndarray]  # of points [P, 2]


class ImageFacts(NamedTuple):
    digest: str
    width: int
    height: int
    orientation: int
    signature: bytes
    note: str  # on bands that are left out


def inspect(path: Path) -> ImageFacts | str:
    """Decode the image, since headers do not show truncation. Returns the reason if that fails."""
    try:
        data = path.read_bytes()
        picture = images.decode(data, scale=lambda width, height: max(1 / 8, likeness.SIDE / min(width, height)))
    except images.ImageError as error:
        return str(error)
    except MemoryError:
        return images.NO_MEMORY
    except OSError as error:
        return f"cannot be read ({error.strerror})."
    digest = hashlib.sha256(data).hexdigest()
    signature = likeness.signature(picture.pixels)
    return ImageFacts(digest, picture.width, picture.height, picture.orientation, signature, picture.note)


def usable_labels(entry: Entry, facts: ImageFacts, findings: Findings) -> list[Label]:
    """The entry's good boxes and outlines, in pixels of the upright image."""
    for line, error in entry.faults:
        skipped = "It" if entry.is_whole else f"The image {entry.image}"
        findings.add("bad-box", entry.source, line, f"{error}. {skipped} is skipped.", entry.image)
    labels = shapes.joined(entry.labels)
    written = np.array([label.box for label in labels], np.float64).reshape(-1, 4)
    move = _to_upright_pixels(_ordered(written), entry, facts, findings)
    boxes = _ordered(move(written.reshape(-1, 2)))
    clipped = boxes.clip(0, [facts.width, facts.height] * 2)
    overhangs = np.abs(boxes - clipped).max(1).tolist()
    size = f"{facts.width}x{facts.height}"
    kept: dict[tuple[object, ...], Label] = {}

    def remark(label: Label, kind: str, message: str) -> None:
        what = f"the {label.name} box ({', '.join(f'{value:g}' for value in label.box)})"
        findings.add(kind, entry.source, label.line, f"{what} {message}", entry.image)

    for label, inside, overhang in zip(labels, clipped.tolist(), overhangs, strict=True):
        xmin, ymin, xmax, ymax = label.box
        identity = (label.name, label.kind, *inside)
        if xmin == xmax or ymin == ymax:
            remark(label, "empty-box", "is empty: it has no area. It is skipped.")
        elif inside[2] <= inside[0] or inside[3] <= inside[1]:
            remark(label, "outside-box", f"lies outside the {size} image. It is skipped.")
        elif identity in kept:
            remark(label, "repeated-box", "is given twice. The repeat is skipped.")
        else:
            outline = _placed(label.outline, move, inside, facts)
            kept[identity] = label._replace(box=tuple(inside), outline=outline)
            if isinstance(outline, ValueError):
                remark(label, "bad-outline", f"has a faulty outline: {outline}. The box is used without it.")
            if xmin > xmax or ymin > ymax:
                remark(label, "flipped-box", "is flipped: its corners are swapped. They are put in order.")
            if overhang > _SLACK:
                remark(label, "clipped-box", f"reaches outside the {size} image. It is clipped.")
    return list(kept.values())


def _ordered(corners: np.ndarray) -> np.ndarray:
    return np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)


def _placed(written: Traced, move: _Move, box: list[float], facts: ImageFacts) -> Traced:
    if not isinstance(written, Outline):
        return written
    outline = outlines.moved(written, move)
    bounds = np.array(outline.bounds)
    if bounds.min() < 0 or (bounds[2:] > (facts.width, facts.height)).any():
        inside = shapely.make_valid(outline).intersection(shapely.box(0, 0, facts.width, facts.height))
        outline = shapely.MultiPolygon([part for part in shapely.get_parts(inside) if part.area])
    near = np.add(box, [-_SLACK, -_SLACK, _SLACK, _SLACK])
    if not outline or 2 * shared_areas(np.array([outline.bounds]), near[None]).item() < outline.envelope.area:
        return ValueError("it lies mostly outside the box")
    return outline


def _to_upright_pixels(boxes: np.ndarray, entry: Entry, facts: ImageFacts, findings: Findings) -> _Move:
    """The boxes tell which frame the entry's points are in."""
    upright, turned = (facts.width, facts.height), (facts.height, facts.width)
    if not len(boxes):
        return _scaling((1, 1))

    def fits(size: tuple[float, float]) -> bool:
        return bool((boxes <= np.tile(size, 2) + _SLACK).all())

    def remark(kind: str, message: str) -> None:
        findings.add(kind, entry.source, entry.line, message, entry.image)

    if facts.orientation > 1 and not entry.upright:
        sideways = facts.orientation >= 5 and upright != turned
        only_fits_turned = not entry.fractions and fits(turned) and not fits(upright)
        # Some tools show the photo upright but note its stored size; then the boxes may only fit upright.
        if sideways and (only_fits_turned or (entry.size == turned and fits(turned))):
            remark(
                "exif", f"was drawn on {entry.image} without its EXIF rotation. The boxes are turned with the image."
            )
            return lambda points: _turn(points if entry.fractions else points / turned, facts.orientation) * upright
        if not (sideways and entry.size == upright):
            remark("exif", f"{entry.image} has an EXIF rotation. The boxes are taken as drawn on the upright image.")
    if entry.fractions:
        return _scaling(upright)
    if boxes.max() <= 1 < min(upright) and (boxes % 1).any():
        remark(
            "fractions",
            f"the coordinates for {entry.image} are all within 0 to 1, and are read as shares of its sides.",
        )
        return _scaling(upright)
    if entry.size and entry.size != upright and not (facts.orientation >= 5 and entry.size == turned):
        zoom = np.divide(upright, entry.size)
        resized = fits(entry.size) and (abs(zoom[0] / zoom[1] - 1) < 0.02 or not fits(upright))
        stated = f"states {entry.size[0]:g}x{entry.size[1]:g}, but {entry.image} is {facts.width}x{facts.height}."
        if resized:
            remark("size-mismatch", f"{stated} The image seems to have been resized, so the boxes are scaled with it.")
            return _scaling(zoom)
        remark("size-mismatch", f"{stated} The boxes are used as written.")
    return _scaling((1, 1))


def _scaling(factors: tuple[float, float] | np.ndarray) -> _Move:
    return lambda points: points * factors


def _turn(shares: np.ndarray, orientation: int) -> np.ndarray:
    """Points in shares of the stored image's sides -> shares of the upright one's, for orientations 5 to 8."""
    return np.where([orientation in (6, 7), orientation in (7, 8)], 1 - shares[:, ::-1], shares[:, ::-1])
