"""The Python API, `from rcnn_serve import Predictor`, and the `rcnn-serve` command."""

import argparse
import importlib.util
import os
import runpy
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from model.errors import UserError
    from model.inference.prediction import Prediction
    from model.inference.predictor import Predictor

__all__ = ["Prediction", "Predictor", "UserError"]

_HOME = Path(__file__).resolve().parent
_NAMES = {
    "Predictor": "model.inference.predictor",
    "Prediction": "model.inference.prediction",
    "UserError": "model.errors",
}
_COMMANDS = {
    "predict": ("model.predict", "detect objects in images, folders and videos"),
    "serve": ("app", "serve the model store over HTTP"),
    "train": ("training.run", "train on labelled images, and publish the model"),
    "check": ("training.check", "check a dataset"),
    "evaluate": ("training.evaluate", "score a model on a dataset"),
    "export": ("model.export", "write a model as one ONNX file"),
    "convert": ("training.convert", "publish a torchvision checkpoint"),
    "store": ("model.store", "list, pin and prune versions"),
}


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command starts at once and whatever the working folder holds."""
    if name not in _NAMES:
        raise AttributeError(f"module 'rcnn_serve' has no attribute {name!r}")
    found = importlib.util.find_spec("model")
    place = found and (found.origin or next(iter(found.submodule_search_locations or []), None))
    if place and Path(place).resolve() != (_HOME / "model/__init__.py").resolve():
        raise ImportError(f"{place} hides the package `model`, which is part of rcnn-serve. Rename or move it.")

    from PIL import Image

    limit = Image.MAX_IMAGE_PIXELS  # the commands lift it, but here it guards the host program's own images too
    try:
        return getattr(importlib.import_module(_NAMES[name]), name)
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def main() -> None:
    parser = argparse.ArgumentParser("rcnn-serve", description="Train, run and serve a Faster R-CNN.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    if command is None:
        parser.error("name a command")

    # Our packages come before a user's app.py, model.py or training.py, here and in every child process.
    sys.path.insert(0, str(_HOME))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(_HOME), os.environ.get("PYTHONPATH")]))
    os.environ["PYTHONSAFEPATH"] = "1"
    sys.argv[:2] = [f"rcnn-serve {command}"]
    runpy.run_module(_COMMANDS[command][0], run_name="__main__")


if __name__ == "__main__":
    main()
