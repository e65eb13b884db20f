"""What readers produce (`Entry`), and what the checks make of it (`Sample`)."""

import enum
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from model.errors import UserError

SPLITS = ("train", "val", "test")


class DatasetError(UserError):
    """The dataset as a whole cannot be used."""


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

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"


class Label(NamedTuple):
    name: str
    box: tuple[float, float, float, float]
    line: int | None
    kind: Kind = Kind.OBJECT


@dataclass(slots=True)
class Entry:
    """One image's labels, as the file states them."""

    image: str  # relative to the dataset
    source: str  # the label file
    line: int | None
    split: str | None
    labels: list[Label]
    size: tuple[float, float] | None = None  # the (width, height) that the label file states
    fractions: bool = False  # coordinates are shares of the image's sides


@dataclass
class Findings:
    """What a reader learns besides the entries."""

    problems: list[Problem] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # in order, where the format lists them
    mentioned: set[str] = field(default_factory=set)  # images that have a label file, usable or not
    image_splits: dict[str, str] = field(default_factory=dict)  # from list files

    def add(self, kind: str, file: str, line: int | None, message: str) -> None:
        self.problems.append(Problem(kind, file, line, message))


@dataclass(slots=True)
class Sample:
    name: str  # the image, relative to the dataset
    digest: str  # SHA-256 of the image file
    width: int  # upright
    height: int
    boxes: np.ndarray  # float32 [G, 4]
    classes: np.ndarray  # int32 [G]
    kinds: np.ndarray  # uint8 [G], of Kind


@dataclass
class Dataset:
    root: Path
    format: str
    classes: list[str]
    splits: dict[str, list[Sample]]  # only those that have images
    problems: list[Problem]
    carved: bool = False  # "val" was taken from "train"

    def fingerprint(self) -> str:
        """Changes whenever anything that training reads does."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for split in ("train", "val"):
            for sample in self.splits.get(split, []):
                digest.update(f"{split}{sample.digest}".encode())
                digest.update(sample.boxes.tobytes() + sample.classes.tobytes() + sample.kinds.tobytes())
        return digest.hexdigest()
