"""What the values after the class mean. One row cannot tell, so all of a dataset's rows decide together.

Ultralytics writes a box (x y w h) or an outline (x y x y...), then keypoints, then a confidence, then a track id.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from training.datasets import shapes
from training.datasets.folder import Folder
from training.datasets.formats.yolo_parts.description import YoloSettings
from training.datasets.records import DatasetError, Findings
from training.datasets.shapes import Drawn

Layout = Callable[[Sequence[float]], Drawn]

_MOST = 0.9
_EXTRAS = (0, 1, 2)  # none, a confidence or a track id, or both


class LabelRow(NamedTuple):
    file: str
    line: int
    class_index: int
    values: Sequence[float]


def decide(rows: list[LabelRow], about: YoloSettings, folder: Folder, findings: Findings) -> Layout:
    long = [row for row in rows if len(row.values) > 5]
    if not long:
        return _after_track_id if _start_with_track_ids(rows) else _box
    length, count = Counter(len(row.values) for row in long).most_common(1)[0]
    typical = [row for row in long if len(row.values) == length]
    values = np.array([row.values for row in typical])
    chosen = folder.choices.yolo_rows or ("polygon" if about.task in ("segment", "obb") else None)
    if chosen == "box" or (not chosen and about.has_keypoints and count > len(long) / 2):
        return _box
    if length in (8, 9, 10) and count == len(long) and _are_oriented_boxes(values):
        return lambda values: _polygon(values[:8], has_extras=False)
    if not chosen and count > len(long) / 2 and (extra := _after_the_box(values, typical[0], count / len(rows))):
        message = f"the rows are read as a box followed by {extra}. --yolo-rows polygon overrides it."
        findings.add("yolo-rows", typical[0].file, typical[0].line, message)
        return partial(_box, lengths=(4, 5, length - 1, length, length + 1))
    ids = [row.values[-1] for row in long if _is_id(row.values[-1])]
    tracked = len(ids) > len(long) / 2 and max(ids) > 1
    scored = sum(len(row.values) % 2 for row in long) > len(long) / 2
    if (tracked or scored) and not chosen:
        message = "the rows are read as a polygon followed by a confidence or a track id. --yolo-rows box overrides it."
        findings.add("yolo-rows", typical[0].file, typical[0].line, message)
    return partial(_polygon, has_extras=tracked or scored, tracked=tracked)


def _after_the_box(values: np.ndarray, first: LabelRow, share: float) -> str | None:
    """What follows the box in rows [N, length], which are `share` of all. None if they are outlines."""
    count, length = values.shape
    if length == 6 and (values[:, 5] % 1 == 0).mean() >= _MOST:
        if count < 3 and values[:, 5].max() <= 1:
            raise _ambiguous(first, "a confidence and a track id")
        return "a confidence and a track id"
    for end in (length - extras for extras in _EXTRAS):
        flags = values[:, 6:end:3]
        # An outline along the image's edge has zeros and ones too, but hardly in every third place.
        telling = flags.shape[1] > 1 or (flags == 2).any()
        if telling and (end - 4) % 3 == 0 and np.isin(flags, (0, 1, 2)).all(1).mean() >= _MOST:
            return "keypoints"
    # Without visibility flags, only their place inside the box tells keypoints from an outline.
    for step, extras in itertools.product((3, 2), _EXTRAS):
        points, rest = divmod(length - extras - 4, step)
        if rest or share < _MOST or points < (1 if count >= 10 else 2):
            continue
        fitting = _share_of_poses(values[:, :4], values[:, 4 : length - extras].reshape(count, points, step))
        if fitting >= _MOST and step == 3 and points > 3:
            return "keypoints"
        if fitting >= (0.5 if points > 4 and count >= 10 else _MOST):  # long outlines seldom have one length
            raise _ambiguous(first, "keypoints")
    return None


def _share_of_poses(boxes: np.ndarray, keypoints: np.ndarray) -> float:
    """The share of boxes [N, 4] that lie in the image, with their keypoints [N, K, 2 or 3] spread out inside."""
    centres, sizes, points = boxes[:, None, :2], boxes[:, None, 2:].clip(1e-6), keypoints[..., :2]
    in_image = (np.abs(centres - 0.5) + sizes / 2 <= 0.52).all((1, 2))
    offsets = np.where(points.any(2, keepdims=True), (points - centres) / sizes, 0)  # a hidden one is at 0, 0
    inside = (np.abs(offsets) <= 0.6).all(2).mean(1) >= 0.75
    spread = points.shape[1] == 1 or np.median(np.ptp(offsets, axis=1).max(1)) >= 0.3
    return float((in_image & inside).mean()) if spread else 0


def _are_oriented_boxes(values: np.ndarray) -> bool:
    """A parallelogram's diagonals share their middle. Anything after its corners must be no further point."""
    corners = values[:, :8].reshape(-1, 4, 2)
    gaps = np.abs(corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3]).max(1)
    has_fifth_point = values.shape[1] == 10 and (values[:, 9] % 1 != 0).any()
    return bool((gaps < 0.002).mean() >= _MOST and not has_fifth_point)


def _start_with_track_ids(rows: list[LabelRow]) -> bool:
    """As in the label files of JDE and FairMOT: class, id, x, y, w, h."""
    firsts = [row.values[0] for row in rows if len(row.values) == 5 and row.values[0].is_integer()]
    return len(firsts) > len(rows) * _MOST and any(first not in (0, 1) for first in firsts)


def _ambiguous(row: LabelRow, extra: str) -> DatasetError:
    box, outline = shapes.from_centre(*row.values[:4]), shapes.around(row.values[: len(row.values) // 2 * 2])
    first, second = (", ".join(f"{value:.3g}" for value in corners) for corners in (box, outline))
    return DatasetError(
        f"{row.file}, line {row.line}: the rows could be a box ({first}) followed by {extra}, or a polygon "
        f"within ({second}). Choose with --yolo-rows box or --yolo-rows polygon."
    )


def _is_id(value: float) -> bool:
    return value >= 1 and value.is_integer()


def _box(values: Sequence[float], lengths: Sequence[int] | None = None) -> Drawn:
    if lengths and len(values) not in lengths:
        raise ValueError(f"{len(values)} values follow the class, unlike in the other rows")
    return Drawn(shapes.from_centre(*_shares(values[:4])))


def _after_track_id(values: Sequence[float]) -> Drawn:
    return _box(values[-4:])


def _polygon(values: Sequence[float], has_extras: bool, tracked: bool = False) -> Drawn:
    if len(values) <= 5:
        return _box(values)
    if len(values) % 2 and not has_extras:
        raise ValueError(f"{len(values)} values follow the class, but a box has 4 and a polygon 3 or more pairs")
    extras = len(values) % 2 or (2 if tracked and _is_id(values[-1]) else 0)
    return shapes.polygon(_shares(values[: len(values) - extras]))


def _shares(values: Sequence[float]) -> Sequence[float]:
    if max(values) > 2:
        raise ValueError(f"{max(values):g} looks like pixels, but YOLO coordinates run from 0 to 1")
    return values
