"""An index of a dataset's files. A path in a label file is only ever looked up here, never opened as written."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from model.imaging import images
from training.datasets.records import DatasetError, Findings
from training.datasets.text import split_named_in, tidy

_LABEL_SUFFIXES = {".xml", ".json", ".txt", ".csv", ".tsv", ".yaml", ".yml", ".names", ".labels"}
# Files that mark a folder as this project's own output, whose pictures and CSV files are not data.
_OUTPUT_MARKERS = {"saved_model.pb", "run.json"}


def key(name: str) -> str:
    return tidy(name).casefold().replace("\\", "/")


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def split_of(path: str) -> str | None:
    """The split that a file's folders name, innermost first."""
    return split_named_in(*reversed(path.split("/")[:-1]))


class Folder:
    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise DatasetError(f"{root} is not a folder. Pass the folder that holds the images and their labels.")
        self.root = root
        self.images: list[str] = []
        self._others: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._scan(root, "", frozenset())

    def _scan(self, directory: Path, prefix: str, parents: frozenset[Path]) -> None:
        real = directory.resolve()
        if any(parent.is_relative_to(real) for parent in parents):  # a link back up the tree
            return
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        if prefix and any(entry.name in _OUTPUT_MARKERS for entry in entries):
            return
        for entry in entries:
            suffix = os.path.splitext(entry.name)[1].lower()
            if entry.name.startswith((".", "~$")) or entry.name == "__MACOSX":
                continue
            if entry.is_dir():
                self._scan(directory / entry.name, f"{prefix}{entry.name}/", parents | {real})
            elif suffix in images.SUFFIXES and entry.is_file():
                self.images.append(prefix + entry.name)
                self._by_stem[key(stem(entry.name))].append(self.images[-1])
            elif suffix in _LABEL_SUFFIXES and entry.is_file():
                self._others[suffix].append(prefix + entry.name)

    def files(self, *suffixes: str) -> list[str]:
        return [path for suffix in suffixes for path in self._others[suffix]]

    def namesakes(self, label_file: str) -> list[str]:
        """The nearest images that are named like a label file: `a.jpg` for `a.xml`, or for `a.jpg.xml`."""
        return _nearest(self._by_stem.get(key(stem(label_file))) or self._named(stem(label_file)), label_file)

    def resolve(self, written: str, source: str) -> list[str]:
        """The images that best fit a path written in `source`, which may be stale or from another machine."""
        parts = key(written).split("/")
        candidates = self._named(parts[-1]) or self._by_stem.get(stem(parts[-1])) or self._by_stem.get(parts[-1], [])
        if not candidates:
            self.refuse_if_outside(written, source)
        shared = {c: len(os.path.commonprefix([key(c).split("/")[-2::-1], parts[-2::-1]])) for c in candidates}
        return _nearest([c for c in candidates if shared[c] == max(shared.values())], source)

    def refuse_if_outside(self, written: str, source: str) -> None:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(source), written.replace("\\", "/")))
        if target.startswith(("../", "/")) and os.path.exists(self.root / target):
            raise DatasetError(
                f"{source}: the path {written!r} leaves the dataset, and nothing outside it is read. "
                "Move the files in, or pass a folder that holds both."
            )

    def _named(self, name: str) -> list[str]:
        return [c for c in self._by_stem.get(key(stem(name)), []) if key(posixpath.basename(c)) == key(name)]


def _nearest(candidates: Iterable[str], source: str) -> list[str]:
    """Images in the label file's own split first, then those that share most folders with it."""
    folders = source.lower().split("/")[:-1]
    split = split_of(source) or split_named_in(stem(source))

    def closeness(image: str) -> tuple[bool, int, int, bool, bool]:
        theirs = image.lower().split("/")[:-1]
        return (
            split is not None and split_of(image) == split,
            len(os.path.commonprefix([theirs, folders])),
            len(set(theirs) & set(folders)),
            theirs == folders,
            not any("segmentation" in name or "mask" in name for name in theirs),
        )

    scored = {image: closeness(image) for image in candidates}
    return [image for image, score in scored.items() if score == max(scored.values())]


def only_image(candidates: list[str], wanted: str, source: str, line: int | None, findings: Findings) -> str | None:
    """The one candidate, or None with the reason among the findings."""
    findings.mentioned.update(candidates)
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        message = f"{wanted} could be {' or '.join(candidates[:3])}. Skipped; rename or remove one."
        findings.add("ambiguous-image", source, line, message)
    else:
        outside = " (its path leaves the dataset)" if wanted.replace("\\", "/").startswith("../") else ""
        findings.add("missing-image", source, line, f"the image {wanted} is missing{outside}. Its labels are skipped.")
    return None
