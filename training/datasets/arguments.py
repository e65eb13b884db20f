"""The flags that name a dataset and say how to read it, which several commands share, and the same as keywords."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict, cast

from model.errors import UserError
from training.datasets import formats

if TYPE_CHECKING:
    from training.datasets.records import Dataset


class DataKeywords(TypedDict, total=False):
    format: str | Sequence[str] | None
    unlabelled: Literal["skip", "background"]
    exclude: str | Sequence[str] | None
    encoding: str | None
    box_format: Literal["xyxy", "xywh", "cxcywh"] | None
    yolo_rows: Literal["box", "polygon"] | None
    accept_unreviewed: bool
    rename: Mapping[str, str] | None
    drop: str | Sequence[str] | None


def add_data_arguments(parser: argparse.ArgumentParser, required: bool = True, purpose: str = "") -> None:
    fallback = "" if required or purpose else " (default: ./data, or else generated shapes)"
    parser.add_argument(
        "--data",
        type=Path,
        action="append",
        required=required,
        metavar="PATH",
        help=f"{purpose or 'images and their labels'}: a folder, a zip, a data.yaml or one label file. Repeat it to "
        f"read several as one{fallback}",
    )
    add_reading_arguments(parser)


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that say which files hold the labels, and what their text means."""
    add = parser.add_argument
    add(
        "--format",
        choices=formats.names(),
        action="append",
        help="needed only if a folder holds two formats; give one, or one for each --data",
    )
    add("--exclude", action="append", metavar="PATH", help="a folder or file in the dataset not to read; * is allowed")
    add("--encoding", metavar="NAME", help="of label files that are not UTF-8 or UTF-16, such as gbk")
    add("--box-format", choices=["xyxy", "xywh", "cxcywh"], help="where a CSV or JSONL file does not say")
    add("--yolo-rows", choices=["box", "polygon"], help="what YOLO rows with more than five values start with")


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    add_format_arguments(parser)
    add = parser.add_argument
    add("--unlabelled", choices=["skip", "background"], default="skip", help="images with no labels (default: skip)")
    add("--accept-unreviewed", action="store_true", help="use a model's boxes, from predict or --capture-dir")
    add("--rename", type=_pair, action="append", metavar="OLD=NEW", help="give a class another name, or merge two")
    add("--drop", action="append", metavar="CLASS", help="read the data without this class's boxes")


def _pair(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.rpartition("="))
    if not (old and new):
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW, as in kitten=cat")
    return old, new


def data_keywords(arguments: argparse.Namespace) -> DataKeywords:
    rename: dict[str, str] = {}
    for old, new in arguments.rename or ():
        if rename.setdefault(old, new) != new:
            raise UserError(f"--rename gives {old} two names, {rename[old]} and {new}. Give it one.")
    given = {name: getattr(arguments, name) for name in DataKeywords.__annotations__}
    return cast(DataKeywords, given | {"rename": rename})


def dataset_from(arguments: argparse.Namespace) -> "Dataset":
    from training.datasets.load import load_reviewed  # not before the command has checked for the [train] extra

    return load_reviewed(arguments.data, **data_keywords(arguments))
