"""A quick look at a photo: where the default model suspects objects, and what DINOv2 sees in those places."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from model.config import Dinov2Config
from model.imaging.detections import Detections
from model.imaging.images import DecodedImage
from model.inference import single_image
from model.inference.loading import load
from model.network.backbone import normalised
from model.network.dinov2 import PATCH, Dinov2
from model.store.locate import locate
from training.curation.edits import one_for_each_object
from training.curation.variety import Glimpse
from training.datasets.records import Sample
from training.methods.survey import Survey, look_with

_GRID = 14  # patches along each side
_REGIONS = 24
_SCENE = 0.5  # the weight of the whole picture, beside its objects'
_LAYOUT_CHANNELS = 64


class Surveyor:
    """Threads may share it."""

    def __init__(self) -> None:
        folder, self.model = locate("default")
        self._backend = load(folder, self.model, device="cpu").backend
        dinov2 = Dinov2(replace(self.model.config, dinov2=Dinov2Config(layers=(12,))))
        dinov2.load(dinov2.pretrained())
        side = _GRID * PATCH

        def tokens(pixels: tf.Tensor) -> tf.Tensor:
            return dinov2.tokens(normalised(pixels, tf.constant([[side, side]]))[:, :side, :side], _GRID, _GRID)[0]

        self._tokens = tf.function(tokens, [tf.TensorSpec([1, side, side, 3], tf.uint8)], autograph=False)

    def detect(self, picture: DecodedImage) -> Detections:
        """With the default model, at any score."""
        return single_image.detect(self._backend, self.model.config.input, picture)

    def survey(self, root: Path, samples: Sequence[Sample], classes: Sequence[str]) -> Survey:
        """Of labelled photos, as a run would make it."""
        return look_with(self._backend, self.model, root, samples, classes)

    def glimpse(self, picture: DecodedImage) -> Glimpse:
        # Of an unknown kind of object, the default model gets the class and the score wrong, but often not the place.
        found = one_for_each_object(self.detect(picture), 0.4).select(slice(_REGIONS))
        square = picture.pixels.resize((_GRID * PATCH,) * 2, Image.Resampling.BILINEAR)
        tokens = self._tokens(np.asarray(square)[None]).numpy()  # [14, 14, C]
        boxes = _GRID * np.vstack([[0, 0, 1, 1], found.boxes / ([picture.width, picture.height] * 2)])
        edges = np.arange(_GRID)
        covered = (np.minimum(boxes[:, 2:, None], edges + 1) - np.maximum(boxes[:, :2, None], edges)).clip(0)
        regions = (covered[:, 1, :, None] * covered[:, 0, None]).reshape(len(boxes), -1) @ tokens.reshape(_GRID**2, -1)
        cells = tokens.reshape(_GRID // 2, 2, _GRID // 2, 2, -1).mean((1, 3)).reshape(_GRID**2 // 4, -1)
        weights = np.append(_SCENE, np.sqrt(found.scores))
        return Glimpse.of(regions, weights, cells[:, :_LAYOUT_CHANNELS], np.asarray(square.reduce(PATCH // 2)))
