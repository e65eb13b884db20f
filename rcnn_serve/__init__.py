"""What a user types and imports: the `rcnn-serve` command, and `from rcnn_serve import Predictor`."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from model.errors import UserError
    from model.inference.prediction import Prediction
    from rcnn_serve.predictor import Predictor
    from training.evaluate import evaluate
    from training.run import train

__all__ = ["Prediction", "Predictor", "UserError", "evaluate", "train"]

_HOME = Path(__file__).resolve().parents[1]
_NAMES = {
    "Predictor": "rcnn_serve.predictor",
    "Prediction": "model.inference.prediction",
    "UserError": "model.errors",
    "evaluate": "training.evaluate",
    "train": "training.run",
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
