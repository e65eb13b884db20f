"""From a box to the outline of what lies in it, by a model's mask head."""

import threading
from pathlib import Path
from typing import cast

import numpy as np

from model.imaging.images import DecodedImage
from model.imaging.outlines import Outline, moved
from model.inference import single_image
from model.inference.loading import Loaded, load
from model.store.locate import locate
from model.store.manifest import Manifest
from rcnn_serve.label import pictures, shapes
from rcnn_serve.label.errors import RefusedError
from training.datasets.records import Box

_CONTEXT = 0.75  # of the box's longer side, on each side of it
_SIMPLER = 0.006  # of that side: nobody wants to edit more corners than this leaves


class Outliner:
    """The model is loaded when it is first asked."""

    def __init__(self, model: str | Path) -> None:
        self._model, self._lock = model, threading.Lock()
        self._loaded: tuple[Loaded, Manifest] | None = None

    def points(self, photo: Path, box: Box) -> list[list[float]]:
        """The model sees only the box's surroundings, so a small object in a large photo keeps its detail."""
        size = np.tile(pictures.size(photo), 2)
        inside = np.clip(box, 0, size)
        if (sides := inside[2:] - inside[:2]).min() < 1:
            raise RefusedError("The box holds less than a pixel of the photo.")
        around = (inside + _CONTEXT * sides.max() * np.array([-1, -1, 1, 1])).clip(0, size).round()
        width, height = (around[2:] - around[:2]).astype(int).tolist()
        with self._lock:
            if not self._loaded:
                folder, manifest = locate(self._model)
                manifest.require_masks()
                self._loaded = load(folder, manifest, device="cpu"), manifest
            backend, spec = self._loaded[0].backend, self._loaded[1].config.input
            pixels = pictures.decode(photo, round(size.max() * spec.long_side / max(width, height))).pixels
            crop = pixels.crop(tuple((around * np.tile(pixels.size, 2) / size).tolist()))
            given = inside - np.tile(around[:2], 2)
            (outline,) = single_image.outline(backend, spec, DecodedImage(crop, width, height, 1), given[None])
        simple = cast(Outline, outline.simplify(_SIMPLER * sides.max()))
        return shapes.corners(moved(simple, lambda points: points + around[:2]))
