"""YOLO: one text file for each image, a box or a polygon on each line, in shares of the image's sides."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

import yaml

from training.datasets.folder import Folder, key, only_image, split_of, stem
from training.datasets.records import DatasetError, Entry, Findings, Label
from training.datasets.text import number, numbered_lines, read_text, split_named_in, tidy

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
_ROW = re.compile(r"\d+([\s,;]+[-+\d.eE]+){4,}")
_MAX_YAML_NODES = 100_000


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    files = [file for file in folder.files(".txt") if posixpath.basename(file).lower() not in _NAME_FILES]
    files = [file for file in files if _is_label_file(folder, file)]
    if not files:
        return
    names_file, names = _describe(folder, findings)
    findings.classes += names.values()
    for file in files:
        labels = []
        for line, text in numbered_lines(read_text(folder.root / file)):
            if text.startswith("#"):
                continue
            try:
                index, box = _row(text)
                if names and index not in names:
                    raise ValueError(
                        f"class {index}, but {names_file} names {len(names)} classes ({min(names)} to {max(names)}). "
                        "Add its name or correct the line"
                    )
            except ValueError as error:
                findings.add("bad-box", file, line, f"{error}. The box is skipped.")
            else:
                labels.append(Label(names.get(index, f"class_{index}"), box, line))
        if image := only_image(folder.namesakes(file), f"{stem(file)}.*", file, None, findings):
            yield Entry(image, file, None, split_of(image) or split_of(file), labels, fractions=True)
    if not names:
        findings.add(
            "no-class-names", ".", None, "no data.yaml or classes.txt names the classes, so they are numbered."
        )


def _is_label_file(folder: Folder, file: str) -> bool:
    """Not a README or a list of images: it has an image of its name, or else starts like a label file."""
    if "imagesets" in file.lower().split("/"):
        return False
    if folder.namesakes(file) or "labels" in file.lower().split("/")[:-1]:
        return True
    return bool(_ROW.match(read_text(folder.root / file).lstrip()))


def _row(text: str) -> tuple[int, tuple[float, float, float, float]]:
    fields = [field.strip(",") for field in re.split(r"[\s;]+", text) if field.strip(",")]
    index, *values = map(number, fields[0].split(",") if len(fields) == 1 else fields)
    if index < 0 or not index.is_integer():
        raise ValueError(f"the class must be a whole number from 0, not {index:g}")
    if len(values) in (4, 5):  # a fifth value is a model's confidence
        x, y, width, height = values[:4]
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif len(values) >= 6 and len(values) % 2 == 0:
        box = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    else:
        raise ValueError(f"{len(values)} values follow the class, but a box has 4 and a polygon 3 or more pairs")
    if max(values) > 2:
        raise ValueError(f"{max(values):g} looks like pixels, but YOLO coordinates run from 0 to 1")
    return int(index), box


def _describe(folder: Folder, findings: Findings) -> tuple[str, dict[int, str]]:
    """The file that names the classes, and the names. Splits that it lists go into `findings`."""
    for file in sorted(folder.files(".yaml", ".yml"), key=lambda file: (file.count("/"), stem(file) != "data")):
        content = _load_yaml(folder, file)
        if isinstance(content, dict) and "names" in content:
            _read_splits(folder, file, content, findings)
            return file, _names(file, content["names"])
    lists = [f for f in folder.files(".txt", ".names", ".labels") if posixpath.basename(f).lower() in _NAME_FILES]
    found = {file: [tidy(name) for _, name in numbered_lines(read_text(folder.root / file))] for file in lists}
    if not found:
        return "", {}
    longest = max(found, key=lambda file: len(found[file]))
    for file, names in found.items():
        if names != found[longest][: len(names)]:
            raise DatasetError(f"{file} and {longest} list different classes, so class numbers are ambiguous.")
    return longest, dict(enumerate(found[longest]))


def _load_yaml(folder: Folder, file: str) -> Any:
    text = read_text(folder.root / file)
    try:
        # Aliases share nodes, so composing is cheap; walking the result as a tree is what would explode.
        pending, seen = [yaml.compose(text, yaml.BaseLoader)], 0
        while pending:
            node, seen = pending.pop(), seen + 1
            if seen + len(pending) > _MAX_YAML_NODES:
                raise DatasetError(
                    f"{file}: its YAML aliases expand to over {_MAX_YAML_NODES:,} values. Write them out."
                )
            if isinstance(node, yaml.SequenceNode):
                pending += node.value
            elif isinstance(node, yaml.MappingNode):
                pending += [part for pair in node.value for part in pair]
        # BaseLoader keeps every value as text: classes named "no", "on" or "010" stay what they are.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}" if mark else file
        raise DatasetError(f"{where}: not valid YAML ({getattr(error, 'problem', error)}).") from error


def _names(file: str, names: object) -> dict[int, str]:
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(i.isdecimal() and isinstance(name, str) for i, name in names.items()):
        raise DatasetError(f"{file}: `names` must be a list of names, or map class numbers to names.")
    return dict(sorted((int(index), tidy(name)) for index, name in names.items()))


def _read_splits(folder: Folder, file: str, content: dict[str, Any], findings: Findings) -> None:
    splits: dict[str, str] = {}
    for name in ("train", "val", "valid", "test"):
        value = content.get(name) or []
        paths = [path for path in (value if isinstance(value, list) else [value]) if isinstance(path, str)]
        for written in paths:
            members = _members(folder, file, written, findings)
            if not members and written not in ("null", "~"):
                folder.refuse_if_outside(written, file)
                findings.add("missing-split", file, None, f"`{name}: {written}` matches no images in the dataset.")
            if shared := [image for image in members if image in splits]:
                message = (
                    f"{len(shared)} images of `{name}` are in two splits. They are used in {splits[shared[0]]} only."
                )
                findings.add("duplicate", file, None, message)
            splits = dict.fromkeys(members, split_named_in(name) or "train") | splits
    if "train" in splits.values():
        findings.image_splits |= splits


def _members(folder: Folder, file: str, written: str, findings: Findings) -> list[str]:
    """The images of a folder or a list file. Exports write paths that do not resolve, so its start may be dropped."""
    parts = [part for part in key(written).split("/") if part not in ("", ".", "..")]
    base = key(posixpath.dirname(file))
    for start in range(len(parts)):
        for path in (posixpath.join(base, *parts[start:]), "/".join(parts[start:])):
            for listing in (text for text in folder.files(".txt") if path.endswith(".txt") and key(text) == path):
                rows = numbered_lines(read_text(folder.root / listing))
                found = [only_image(folder.resolve(row, listing), row, listing, line, findings) for line, row in rows]
                findings.mentioned.difference_update(found)  # being listed is not being labelled
                return [image for image in found if image]
            members = [image for image in folder.images if key(image).startswith(f"{path}/")]
            # "../valid/images" must not shrink to "images" when there is no such split.
            if members and split_named_in(*parts) == split_named_in(*parts[start:]):
                return members
    return []
