"""What readers produce (`Entry`), and what the checks make of it (`Sample`)."""

import csv
import enum
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVarTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, StringConstraints

from model import labels
from model.errors import UserError
from model.imaging.outlines import Outline
from model.runtime import cache_folder

SPLITS = ("train", "val", "test")
ONLY_CLASS = "object"  # for labels that name none
_MANY_PHOTOS = 10

Box = tuple[float, float, float, float]
Traced = Outline | ValueError | None  # an object's outline, or what is wrong with it, if it has one
_Written = TypeVarTuple("_Written")


class DatasetError(UserError):
    """The dataset as a whole cannot be used."""


class NoLabelsError(DatasetError):
    """It holds no box in any format."""


class NoObjectError(ValueError):
    """A point, a line or a title. It has no box, but hides no object either, so its image can stay."""


_Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]


class Choices(BaseModel, frozen=True, extra="forbid"):
    """The user's answers to what a dataset leaves open."""

    format: _Names = []  # one for all the sources, or one for each
    unlabelled: Literal["skip", "background"] = "skip"
    exclude: _Names = []
    encoding: str | None = None
    box_format: Literal["xyxy", "xywh", "cxcywh"] | None = None
    yolo_rows: Literal["box", "polygon"] | None = None
    accept_unreviewed: bool = False
    rename: dict[str, Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = {}
    drop: _Names = []


class Kind(enum.IntEnum):
    OBJECT = 0
    DIFFICULT = 1  # neither rewarded nor punished
    CROWD = 2  # the same, for anything inside the region


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    file: str  # relative to the dataset
    line: int | None
    message: str
    image: str | None = None  # the one that shows it

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


class Label(NamedTuple):
    name: str
    box: Box
    kind: Kind = Kind.OBJECT
    group: str | None = None  # shared by the outlines of one object
    line: int | None = None
    outline: Traced = None


@dataclass(slots=True)
class Entry:
    """One image's labels, as the file states them."""

    image: str  # as written, until `matching` has found it; then relative to the dataset
    source: str  # the label file
    line: int | None = None
    size: tuple[float, float] | None = None  # the (width, height) that the label file states
    split: str | None = None
    fractions: bool = False  # coordinates are shares of the image's sides
    upright: bool = False  # the tool shows photos upright, whatever size it states
    labels: list[Label] = field(default_factory=list)
    faults: list[tuple[int | None, ValueError]] = field(default_factory=list)  # the boxes that were not read, by line

    def add(self, line: int | None, read: Callable[[*_Written], Label], *written: *_Written) -> None:
        """The label that `read` makes of what is written, or else its fault."""
        try:
            label = read(*written)
            if not label.name:
                raise ValueError("the box has no class name")
            self.labels.append(label._replace(line=line))
        except ValueError as error:
            self.faults.append((line, error))

    @property
    def is_whole(self) -> bool:
        """Otherwise training would learn one of the image's objects as background."""
        return all(isinstance(error, NoObjectError) and self.labels for _, error in self.faults)


@dataclass
class Findings:
    """What a reader learns besides the entries."""

    problems: list[Problem] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # in order, where the format lists them
    mentioned: set[str] = field(default_factory=set)  # images that have a label file, usable or not
    image_splits: dict[str, str] = field(default_factory=dict)  # from list files
    root: Path | None = None  # where the images are, if the reader had to unpack them
    has_rival: bool = False  # another format has been read from this folder, so a doubtful file is no label file

    def add(self, kind: str, file: str, line: int | None, message: str, image: str | None = None) -> None:
        self.problems.append(Problem(kind, file, line, message, image))

    def list_classes(self, names: list[str]) -> None:
        """One file's. Another spelling of an earlier file's class is no new class, unless this file has both."""
        known, ours = set(map(labels.key, self.classes)), Counter(map(labels.key, names))
        self.classes += [name for name in names if labels.key(name) not in known or ours[labels.key(name)] > 1]

    @contextmanager
    def file(self, file: str, line: int | None = None) -> Iterator[None]:
        """A ValueError inside costs the file, or that line of it."""
        try:
            yield
        except (ValueError, SyntaxError, RecursionError, csv.Error, OSError) as error:
            syntax = Path(file).suffix[1:].upper()
            fault = f"is not valid {syntax} ({error.msg})" if hasattr(error, "msg") else error
            line = line or getattr(error, "lineno", None)
            self.add("bad-label-file", file, line, f"{fault}. Its labels are skipped.")


@dataclass(slots=True)
class Sample:
    name: str  # the image, relative to the dataset
    digest: str  # SHA-256 of the image file
    width: int  # upright
    height: int
    boxes: np.ndarray  # float32 [G, 4]
    classes: np.ndarray  # int32 [G]
    kinds: np.ndarray  # uint8 [G], of Kind
    signature: bytes = field(default=b"", kw_only=True)  # by which `likeness` knows the picture again
    label_file: str | None = field(default=None, kw_only=True)  # if the image has one of its own
    outlines: tuple[Outline | None, ...] = field(default=(), kw_only=True)  # for each box, or empty if none has one

    @property
    def every_outline(self) -> tuple[Outline | None, ...]:
        """For each box."""
        return self.outlines or (None,) * len(self.boxes)


def outlines_of(each: Iterable[Traced]) -> tuple[Outline | None, ...]:
    """As a sample holds them."""
    outlines = tuple(outline if isinstance(outline, Outline) else None for outline in each)
    return outlines if any(outlines) else ()


def count_boxes(samples: Iterable[Sample], scored_only: bool = False) -> Counter[int]:
    return Counter(
        index for s in samples for index in (s.classes[s.kinds == Kind.OBJECT] if scored_only else s.classes).tolist()
    )


@dataclass
class Dataset:
    root: Path  # holds the images; in the user's cache if they were unpacked
    format: str  # several are joined by `+`
    classes: list[str]
    splits: dict[str, list[Sample]]  # only those that have images
    problems: list[Problem]
    sources: list[Path] = field(default_factory=list)  # what the user named: folders, zips or label files
    label_files: set[str] = field(default_factory=set)  # those that the boxes of one source come from
    unvalidated: frozenset[str] = frozenset()  # the training images of the sources that state no `val`
    unsplit: frozenset[str] = frozenset()  # of those, the ones whose source states no `test` either
    held_out: frozenset[str] = frozenset()  # the images that were moved from `train` to `val`
    empty_classes: list[str] = field(default_factory=list)  # declared, but without a box
    region_classes: frozenset[str] = frozenset()  # those that the ignored regions of no class are counted with
    renamed: dict[str, str | None] = field(default_factory=dict)  # by the user, to None if it was dropped

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.splits.values() for sample in samples]

    @property
    def title(self) -> str:
        """For messages."""
        return " and ".join(map(str, self.sources or [self.root]))

    @property
    def name(self) -> str:
        """The folder's name, or the zip's without its suffix. Those of several sources are joined by `+`."""
        return "+".join(dict.fromkeys(self._name_of(source.resolve()) for source in self.sources or [self.root]))[:120]

    @property
    def unreviewed(self) -> list[Problem]:
        """The marks that say that some of its boxes are a model's."""
        return [problem for problem in self.problems if problem.kind == "unreviewed"]

    @property
    def stray_classes(self) -> list[str]:
        """Those with a single box among many photos, as a slip of the hand makes them."""
        counts = count_boxes(samples := self.samples)
        return [name for k, name in enumerate(self.classes) if counts[k] == 1 and len(samples) >= _MANY_PHOTOS]

    def _name_of(self, source: Path) -> str:
        if not source.is_file():
            return source.name
        if source.suffix.lower() == ".zip" or len(self.sources) > 1:
            return source.stem
        root = self.root.resolve()
        return source.parent.name if root.is_relative_to(cache_folder().resolve()) else root.name

    def fingerprint(self, with_outlines: bool = True) -> str:
        """Changes whenever anything that training reads does."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for split in ("train", "val"):
            for sample in self.splits.get(split, []):
                digest.update(f"{split}{sample.digest}".encode())
                digest.update(sample.boxes.tobytes() + sample.classes.tobytes() + sample.kinds.tobytes())
                if with_outlines:
                    digest.update(b"".join(outline.wkb if outline else b"-" for outline in sample.outlines))
        return digest.hexdigest()
