"""Pascal VOC: one XML file for each image."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from training.datasets.folder import Folder, key, only_image, split_of, stem
from training.datasets.records import DatasetError, Entry, Findings, Kind, Label
from training.datasets.text import is_true, number, numbered_lines, read_text, split_named_in, stated_size, tidy

_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>")
_SET_NAMES = ("trainval", "train", "val", "valid", "validation", "test")


def read(folder: Folder, findings: Findings) -> Iterator[Entry]:
    files = folder.files(".xml")
    if files:
        _read_image_sets(folder, findings)
    for file in files:
        namesakes = folder.namesakes(file)
        try:
            root = _parse(folder, file)
        except (ParseError, LookupError, OSError) as error:
            findings.mentioned.update(namesakes)
            line = error.position[0] if isinstance(error, ParseError) else None
            findings.add("bad-label-file", file, line, f"cannot be read as XML ({error}). Its image is skipped.")
            continue
        if root.tag != "annotation":
            if namesakes:
                findings.add("bad-label-file", file, 1, f"starts with <{root.tag}>, not VOC's <annotation>. Skipped.")
            continue
        # The XML file's own name comes first: <filename> goes stale whenever files are renamed.
        written = (root.findtext("filename") or "").strip()
        candidates = namesakes or (folder.resolve(written, file) if written else [])
        if len(candidates) > 1:
            candidates = [c for c in candidates if key(c).endswith(key(written))] or candidates
        if image := only_image(candidates, written or stem(file), file, None, findings):
            size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
            yield Entry(image, file, None, split_of(image) or split_of(file), _labels(root, file, findings), size)


def _labels(root: Element, file: str, findings: Findings) -> list[Label]:
    # The PASCAL challenge counts pixels from 1. Labelling tools that borrow its format count from 0.
    origin = 1 if "PASCAL VOC" in (root.findtext("source/annotation") or "") else 0
    labels = []
    for element in root.findall("object"):  # direct children only: a person's <part>s have boxes too
        line = int(element.attrib["line"])
        try:
            corners = [element.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
            if None in corners:
                raise ValueError("the object has no complete <bndbox>")
            xmin, ymin, xmax, ymax = map(number, corners)
        except ValueError as error:
            findings.add("bad-box", file, line, f"{error}. The box is skipped.")
            continue
        kind = Kind.DIFFICULT if is_true(element.findtext("difficult")) else Kind.OBJECT
        labels.append(
            Label(tidy(element.findtext("name") or ""), (xmin - origin, ymin - origin, xmax, ymax), line, kind)
        )
    return labels


class _LineBuilder(TreeBuilder):
    """Notes each element's line, and drops namespaces and letter case from its tag."""

    expat: Any

    def start(self, tag: str, attrs: dict[str, str], /) -> Element:
        return super().start(tag.rpartition("}")[2].lower(), {"line": str(self.expat.CurrentLineNumber)})


def _parse(folder: Folder, file: str) -> Element:
    with (folder.root / file).open("rb") as stream:
        declared = re.search(rb"encoding=[\"']((?!utf)[\w-]+)", stream.read(100), re.IGNORECASE)
    text = read_text(folder.root / file, declared[1].decode() if declared else "cp1252")
    if not text.strip():
        return Element("annotation")
    builder = _LineBuilder()
    parser = DefusedXMLParser(target=builder)
    builder.expat = parser.parser
    try:
        parser.feed(_DECLARATION.sub(lambda match: "\n" * match[0].count("\n"), text))
        root: Element = parser.close()
    except DefusedXmlException as error:
        raise DatasetError(
            f"{file} declares an XML entity, which can exhaust memory or read other files. Remove its DOCTYPE."
        ) from error
    return root


def _read_image_sets(folder: Folder, findings: Findings) -> None:
    files = [
        file
        for file in folder.files(".txt")
        if re.search(r"(^|/)imagesets/(main/)?[^/]+$", file.lower()) and stem(file).lower() in _SET_NAMES
    ]
    for file in sorted(files, key=lambda file: _SET_NAMES.index(stem(file).lower())):
        split = split_named_in(stem(file))
        assert split is not None
        earlier_may_repeat = not any(stem(other).lower() == "train" for other in files)  # trainval holds val too
        if stem(file).lower() == "trainval" and not earlier_may_repeat:
            continue
        for line, name in numbered_lines(read_text(folder.root / file)):
            matches = folder.resolve(name, file)
            if not matches:
                findings.add("missing-image", file, line, f"lists {name}, but there is no such image.")
            for image in matches:
                earlier = findings.image_splits.get(image, split)
                if earlier != split and not (earlier == "train" and earlier_may_repeat):
                    findings.add(
                        "duplicate", file, line, f"{name} is in two splits, {earlier} and {split}. Used in {split}."
                    )
                findings.image_splits[image] = split
