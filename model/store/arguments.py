"""The flags that name a store and a model in it, which the commands share."""

import argparse
import os
from pathlib import Path

from model.store.versions import DEFAULT_NAME, DEFAULT_STORE, StoredModel, open_model


def default_location() -> str:
    return os.environ.get("DETECTOR_STORE") or str(DEFAULT_STORE)


def add_store_arguments(parser: argparse.ArgumentParser, purpose: str = "where to publish") -> None:
    parser.add_argument(
        "--store",
        default=default_location(),
        metavar="DIR|URL",
        help=f"{purpose}: a folder, s3://... or gs://... (default: $DETECTOR_STORE or model-store)",
    )
    parser.add_argument("--name", help=f"the model's name in the store (default: {DEFAULT_NAME})")


def store_from(arguments: argparse.Namespace) -> StoredModel:
    return open_to_publish(arguments.store, arguments.name)


def open_to_publish(location: str | Path | None, name: str | None) -> StoredModel:
    """A store that cannot be reached or written, or whose pin cannot be read, fails now and not after the work."""
    store = open_model(default_location() if location is None else location, name)
    store.pinned()
    store.require_writable()
    return store
