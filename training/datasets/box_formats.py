"""What four numbers mean, in files that do not say."""

from collections.abc import Callable, Sequence

from training.datasets import shapes
from training.datasets.folder import Folder
from training.datasets.records import Box, DatasetError, Entry, Findings

_READINGS: dict[str, tuple[str, Callable[[float, float, float, float], Box]]] = {
    "xyxy": ("two corners", lambda xmin, ymin, xmax, ymax: (xmin, ymin, xmax, ymax)),
    "xywh": ("a corner and a size", shapes.from_corner),
    "cxcywh": ("a centre and a size", shapes.from_centre),
}
_SAMPLED_IMAGES = 200
_SLOPPY = 0.05  # the share of boxes that may be flipped or stick out under the right reading


def settle(
    folder: Folder, entries: Sequence[Entry], possible: Sequence[str], usual: str | None, findings: Findings
) -> None:
    """Turn the labels' four numbers into corners. The `usual` reading holds unless the boxes contradict it."""
    labelled = [entry for entry in entries if entry.labels]
    if not labelled:
        return
    chosen = possible[0] if len(possible) == 1 else folder.choices.box_format
    convert = _READINGS[chosen or _infer(folder, labelled, possible, usual, findings)][1]
    for entry in labelled:
        entry.labels = [label._replace(box=convert(*label.box)) for label in entry.labels]


def _infer(folder: Folder, entries: list[Entry], possible: Sequence[str], usual: str | None, findings: Findings) -> str:
    rows = []
    for entry in entries[:: -(-len(entries) // _SAMPLED_IMAGES)]:
        in_shares = all(max(label.box) <= 1 for label in entry.labels)
        if size := (1, 1) if in_shares else entry.size or folder.image_size(entry.image):
            rows += [(label.box, size) for label in entry.labels]
    misfits = {name: sum(not _fits(_READINGS[name][1](*box), size) for box, size in rows) for name in possible}
    fewest = min(misfits.values())
    best = [name for name in possible if misfits[name] == fewest]
    if best == ["xywh", "cxcywh"]:  # tools that write a centre say so
        best = ["xywh"]
    tolerated = max(_SLOPPY * len(rows), len(rows) > 5)
    if usual and (usual in best or misfits[usual] <= tolerated or fewest > tolerated):
        return usual
    entry, label = entries[0], entries[0].labels[0]
    if len(best) > 1 or fewest > max(tolerated, max(misfits.values()) / 2):
        readings = " or ".join(
            f"{_READINGS[name][0]}, from ({box[0]:g}, {box[1]:g}) to ({box[2]:g}, {box[3]:g})"
            for name in possible
            for box in [_READINGS[name][1](*label.box)]
        )
        raise DatasetError(
            f"{entry.source}, line {label.line}: {', '.join(f'{value:g}' for value in label.box)} could be {readings}. "
            f"Choose with {' or '.join(f'--box-format {name}' for name in possible)}."
        )
    message = f"its boxes fit their images best as {_READINGS[best[0]][0]}, and are read so. --box-format overrides it."
    findings.add("box-format", entry.source, None, message)
    return best[0]


def _fits(box: Box, size: tuple[float, float]) -> bool:
    (xmin, ymin, xmax, ymax), (width, height) = box, size
    slack = 0.01 * max(size)
    return -slack <= xmin < xmax <= width + slack and -slack <= ymin < ymax <= height + slack
