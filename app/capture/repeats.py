"""Recognising an image that is saved already, or another frame of the same still scene."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from app.capture import sampling
from app.capture.sampling import Candidate
from model.imaging.detections import pairwise_iou
from model.imaging.images import DecodedImage

SIDE = 16  # cells of a thumbnail
_NOISE = 10  # levels of 255 by which a cell may differ
_CHANGED_CELLS = 4  # enough for a camera's clock in a corner
_SAME_BOX_IOU = 0.5
_MAX_BOXES = 200
_CHUNK = 256  # thumbnails that are compared at once


class Scene(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    thumbnail: bytes = Field(min_length=3 * SIDE**2, max_length=3 * SIDE**2)  # uint8 [SIDE, SIDE, 3]
    boxes: bytes  # little-endian float16 [D, 4], as shares of the sides; doubtful detections too, since they flicker

    @classmethod
    def of(cls, picture: DecodedImage, candidate: Candidate) -> "Scene":
        return cls(
            thumbnail=picture.pixels.resize((SIDE, SIDE), reducing_gap=2).tobytes(),
            boxes=_boxes(picture, candidate, -sampling.DOUBT).astype("<f2").tobytes(),
        )


def is_repeat(picture: DecodedImage, candidate: Candidate, saved: Sequence[Scene]) -> bool:
    """It looks like a saved image, and has no object that is new: a small one hardly changes a thumbnail."""
    (ours,), objects = _cells([Scene.of(picture, candidate)]), _boxes(picture, candidate, 0)
    for start in range(0, len(saved), _CHUNK):
        difference = _cells(saved[start : start + _CHUNK]) - ours
        difference -= np.median(difference[:, ::5], 1, keepdims=True).astype(np.int16)  # the light drifts
        changed = (np.abs(difference).max(2) > _NOISE).sum(1)
        for index in np.flatnonzero(changed <= _CHANGED_CELLS).tolist():
            known = np.frombuffer(saved[start + index].boxes, "<f2").reshape(-1, 4).astype(float)
            if (pairwise_iou(objects, known) >= _SAME_BOX_IOU).any(1).all():
                return True
    return False


def _cells(scenes: Sequence[Scene]) -> np.ndarray:
    """[N, SIDE * SIDE, 3]"""
    joined = np.frombuffer(b"".join(scene.thumbnail for scene in scenes), np.uint8)
    return joined.reshape(len(scenes), SIDE * SIDE, 3).astype(np.int16)


def _boxes(picture: DecodedImage, candidate: Candidate, least_margin: float) -> np.ndarray:
    boxes = candidate.found.boxes[sampling.margins(candidate.found, candidate.description) >= least_margin]
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)][:_MAX_BOXES]
    return np.asarray(boxes / np.tile([picture.width, picture.height], 2))
