"""The backbone's maps of what a run shows: computed when they are needed, or read from the cache."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from model.config import InputSpec
from model.network.backbone import Backbone
from model.network.maps import Maps
from model.ops.shapes import dims, take
from training.inputs.cache import FeatureCache
from training.inputs.examples import Example, open_picture
from training.inputs.mosaics import CELL, MOST_PIECES, Canvas


@dataclass(frozen=True)
class ComputedFeatures:
    backbone: Backbone
    root: Path
    spec: InputSpec
    is_cached: ClassVar = False

    def of_view(self, example: Example, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """Those maps [H, W, C], or all."""
        maps = self.backbone(tf.constant(self._pixels(example)[None]), tf.constant([example.size]))
        return {name: maps[name][0].numpy() for name in names or maps}

    def load(self, canvas: Canvas) -> list[np.ndarray]:
        """A step's input: the pixels."""
        return [paste(canvas, [self._pixels(piece.example) for piece in canvas.pieces], 1)]

    def _pixels(self, example: Example) -> np.ndarray:
        return example.render(open_picture(self.root, example.sample, self.spec))


@dataclass(frozen=True)
class CachedFeatures:
    cache: FeatureCache
    is_cached: ClassVar = True

    def of_view(self, example: Example, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
        return {name: coded.values() for name, coded in self.cache.get(example, names).items()}

    def load(self, canvas: Canvas) -> list[np.ndarray]:
        """A step's input: what `decode` takes."""
        numbers = np.zeros([side // CELL for side in canvas.shape], np.int32)
        for number, piece in enumerate(canvas.pieces):
            numbers[piece.target.cells(CELL)] = number
        fields, views = [numbers], [self.cache.get(piece.example) for piece in canvas.pieces]
        for name, spec in self.cache.specs.items():
            affines = np.stack([views[min(n, len(views) - 1)][name].affine for n in range(MOST_PIECES)])
            fields += [paste(canvas, [view[name].codes for view in views], spec.stride), affines]
        return fields


Features = ComputedFeatures | CachedFeatures


def decode(names: Sequence[str], pieces: tf.Tensor, *parts: tf.Tensor) -> Maps:
    """Cached maps in float32. `pieces` [B, h, w] tells which view each cell of the coarsest grid comes from.

    `parts` are each map's codes [B, H, W, C] and its views' affines [B, P, 2, C] in turn.
    """
    batch, rows, columns = dims(pieces)
    maps = {}
    for name, codes, affines in zip(names, parts[::2], parts[1::2], strict=True):
        _, height, width, channels = dims(codes)
        step, low = (
            tf.reshape(take(affines[:, :, n], pieces), [batch * rows, 1, columns, 1, channels]) for n in (0, 1)
        )
        blocks = tf.reshape(codes, [batch * rows, height // rows, columns, width // columns, channels])
        maps[name] = tf.reshape(tf.cast(blocks, tf.float32) * step + low, dims(codes))
    return maps


def paste(canvas: Canvas, arrays: Sequence[np.ndarray], stride: int) -> np.ndarray:
    pasted = np.zeros((canvas.shape[0] // stride, canvas.shape[1] // stride, arrays[0].shape[2]), np.uint8)
    for piece, array in zip(canvas.pieces, arrays, strict=True):
        pasted[piece.target.cells(stride)] = array[piece.source.cells(stride)]
    return pasted
