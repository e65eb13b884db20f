"""The flags that name a dataset, which several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from training.datasets.records import Dataset


def add_data_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    fallback = "" if required else " (default: ./data, or else generated shapes)"
    parser.add_argument(
        "--data", type=Path, required=required, metavar="DIR", help=f"images and their labels{fallback}"
    )
    parser.add_argument("--format", choices=["voc", "coco", "yolo", "csv"], help="needed only if two formats disagree")
    parser.add_argument(
        "--unlabelled", choices=["skip", "background"], default="skip", help="images with no label file (default: skip)"
    )


def dataset_from(arguments: argparse.Namespace) -> "Dataset":
    from training.datasets.load import load  # not before the command has checked for the [train] extra

    return load(arguments.data, arguments.format, arguments.unlabelled == "background")
