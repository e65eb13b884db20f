"""The flags that name a store, which the commands that publish share."""

import argparse
import os
from pathlib import Path

from model.store.versions import DEFAULT_STORE, Store


def add_store_arguments(parser: argparse.ArgumentParser) -> None:
    default = Path(os.environ.get("DETECTOR_STORE") or DEFAULT_STORE)
    parser.add_argument(
        "--store", type=Path, default=default, metavar="DIR", help="where to publish (default: %(default)s)"
    )


def store_from(arguments: argparse.Namespace) -> Store:
    return Store(arguments.store)
