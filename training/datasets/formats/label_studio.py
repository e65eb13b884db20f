"""Label Studio's JSON and JSON-MIN: a list of tasks, with regions in percent of the upright image's sides."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from model.imaging import images, outlines
from model.imaging.outlines import Outline
from model.outputs import unreviewed
from training.datasets import shapes
from training.datasets.folder import Folder
from training.datasets.matching import on_images
from training.datasets.records import ONLY_CLASS, Entry, Findings, Label, NoObjectError
from training.datasets.shapes import Drawn
from training.datasets.syntax import json_files, painted
from training.datasets.syntax.json_files import Object, member, objects
from training.datasets.values import is_true, number, number_list, numbers, points, stated_size

TITLE = "Label Studio"
SUFFIXES = (".json",)

_MARKER = "annotations|completions|annotation_id|predictions|original_width"
_LABELS = ("rectanglelabels", "polygonlabels", "ellipselabels", "brushlabels", "keypointlabels", "labels")
_PER_REGION = ("taxonomy", "choices", "text")  # controls that give the class where a region has no label
_SHAPE = ("x", "y", "width", "height", "points")

_Path = tuple[str, ...]  # a class, after those above it in a taxonomy


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    for file, content, _ in json_files.documents(folder, folder.label_files(*SUFFIXES), _MARKER, findings):
        tasks = [task for task in (content if isinstance(content, list) else [content]) if _is_task(task)]
        with findings.file(file):
            # A prediction or a draft is no label.
            done = [(_path(task), _regions(results)) for task in tasks if (results := _results(task)) is not None]
            if not done and unreviewed.is_listed(folder.root / file):  # `predict`'s own, which stay marked as a model's
                done = [(_path(task), _regions(_predicted(task))) for task in tasks]
            if tasks and not done:
                raise ValueError("has no task with a submitted annotation")
            names = _names({path for _, regions in done for region in regions for path in region["classes"]})
            if not names and any(regions for _, regions in done):
                message = f"gives no region a class, so every box is an `{ONLY_CLASS}`. JSON-MIN leaves choices out."
                findings.add("no-class-names", file, None, message)
            entries = [Entry(path, file, fractions=True, upright=True) for path, _ in done]
            for entry, (_, regions) in zip(entries, done, strict=True):
                for region in regions:
                    entry.add(None, _label, region, names)
            yield from on_images(folder, entries, findings)


def _is_task(task: object) -> bool:
    return isinstance(task, dict) and bool(member(task, "data") or "annotation_id" in task or _short_results(task))


def _path(task: Object) -> str:
    """The labelling interface chooses the key."""
    data = member(task, "data") or task
    texts = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    paths = (t for t in texts if any(posixpath.splitext(p)[1].lower() in images.SUFFIXES for p in t.split("?")))
    return next(paths, str(data.get("image") or task.get("file_upload") or ""))


def _short_results(task: Object) -> list[Object]:
    """JSON-MIN has a list of values for each control, and no ids: those of one region have the same shape."""
    results = []
    for control, values in task.items():
        seen: Counter[str] = Counter()
        for value in values if isinstance(values, list) else ():
            if isinstance(value, dict) and "original_width" in value:
                seen[shape := str([value.get(name) for name in _SHAPE])] += 1
                results.append({"id": f"{shape}{seen[shape]}", "from_name": control, "value": value})
    return results


def _results(task: Object) -> list[Object] | None:
    """None if nobody labelled it."""
    if not member(task, "data"):
        return _short_results(task) or ([] if task.get("annotation_id") else None)
    annotations = objects(task.get("annotations", task.get("completions")), "annotations")
    submitted = [a for a in annotations if not is_true(a.get("was_cancelled")) and not is_true(a.get("skipped"))]
    if not submitted:
        return None
    # Each is a whole labelling of the image, so one counts: the ground truth, or else the latest.
    chosen = max(reversed(submitted), key=lambda a: (is_true(a.get("ground_truth")), str(a.get("created_at") or "")))
    return objects(chosen.get("result"), "result")


def _predicted(task: Object) -> list[Object]:
    predictions = objects(task.get("predictions"), "predictions")
    return [result for each in predictions for result in objects(each.get("result"), "result")]


def _regions(results: list[Object]) -> list[Object]:
    """A <Rectangle> and each control that describes it give one result each, with the same id."""
    merged: dict[object, Object] = {}
    for position, result in enumerate(results):
        region = merged.setdefault(str(result.get("id") or position), {"results": [], "type": result.get("type")})
        region |= {name: result[name] for name in ("original_width", "original_height") if name in result}
        region |= member(result, "value") | {"results": [*region["results"], result]}
    regions = (region for region in merged.values() if region.keys() & {*_SHAPE, "rle"})
    return [region | {"classes": _classes(region["results"])} for region in regions]


def _classes(results: list[Object]) -> list[_Path]:
    """One for each control that could hold the region's class."""
    for key in (*_LABELS, *_PER_REGION):
        if holders := [result for result in results if member(result, "value").get(key)]:
            named = [r for r in holders if re.search("class|label|categor", str(r.get("from_name")).lower())]
            chosen = [_as_list(r["value"][key])[0] for r in (holders[:1] if key in _LABELS else named or holders)]
            return [tuple(map(json_files.name, _as_list(path))) for path in chosen]
    return []


def _as_list(value: object) -> list[object]:
    return value or [""] if isinstance(value, list) else [value]


def _names(paths: set[_Path]) -> dict[_Path, str]:
    """The last step of each, unless two branches end alike."""
    ends = Counter(path[-1] for path in paths)
    return {path: path[-1] if ends[path[-1]] == 1 else "/".join(path) for path in paths}


def _label(region: Object, names: dict[_Path, str]) -> Label:
    if "keypointlabels" in region or region["type"] == "keypoint":
        raise NoObjectError("a keypoint has no box")
    if len(options := [names[path] for path in region["classes"]]) > 1:
        raise ValueError(f"the class could be {' or '.join(options)}. Name the control that holds it `class`")
    name = "".join(options) if names else ONLY_CLASS
    # A turn is true only in pixels, since the two sides' percents differ in length.
    width, height = stated_size(region.get("original_width"), region.get("original_height")) or (0, 0)
    rotation = number(region.get("rotation") or 0)
    if rotation and not width:
        raise ValueError("a turned region needs its original_width and original_height")
    size = width or 100, height or 100
    box, outline = _drawn(region, size[0] / 100, size[1] / 100, rotation)
    if "rle" in region:
        outline = shapes.traced(_painted, region["rle"], width, height)
    if not box:
        if not isinstance(outline, Outline):
            raise ValueError(f"the region has no box, and {outline}")
        box = outline.bounds
    if isinstance(outline, Outline):
        outline = outlines.moved(outline, lambda points: points / size)
    return Label(name, tuple(np.divide(box, size * 2).tolist()), outline=outline)


def _drawn(region: Object, across: float, down: float, rotation: float) -> Drawn | tuple[None, None]:
    """In pixels, of which a percent has `across` and `down`. A brush alone draws no shape."""
    if "rle" in region and "height" not in region:
        return None, None
    if "points" in region:
        return shapes.polygon((np.reshape(points(region["points"]), (-1, 2)) * (across, down)).ravel().tolist())
    if "radiusx" in region:
        x, y, radius_x, radius_y = numbers(region, "x", "y", "radiusx", "radiusy")
        return shapes.ellipse(x * across, y * down, radius_x * across, radius_y * down, rotation)
    x, y, w, h = numbers(region, "x", "y", "width", "height")
    box = shapes.from_corner(x * across, y * down, w * across, h * down)
    return shapes.turned(box, rotation, pivot=box[:2])


def _painted(packed: object, width: float, height: float) -> Outline:
    return outlines.from_mask(painted.of_brush(number_list(packed), height, width))
