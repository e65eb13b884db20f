"""Whether a mirror or a turn makes one class look like another, as with left and right, or standing and fallen."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from model import pretrained
from model.config import InputSpec
from model.imaging import rendering
from model.imaging.views import View
from model.network.backbone import Backbone
from model.presets import DEFAULT, DETR_TRUNK
from training.datasets.records import Kind, Sample
from training.inputs.examples import open_picture

_SIDE, _CELLS = 64, 4  # of a crop, in pixels and in cells of `res4`
_CROPS_OF_A_CLASS, _LEAST_CROPS, _MOST_CROPS = 10, 3, 120
_REVERSED = -0.15  # the cosine under which the difference of two classes counts as reversed


def keeps_classes(root: Path, samples: Sequence[Sample]) -> tuple[bool, bool]:
    """Whether every class stays itself in a mirror, and whether it does when turned. One class gives no evidence."""
    crops = _crops(root, samples)
    if len(crops) < 2:
        return True, False
    every, ends = np.concatenate(crops), np.cumsum([len(own) for own in crops])
    changes = [every, every[:, :, ::-1], *(np.rot90(every, turns, (1, 2)) for turns in (1, 2, 3))]
    vectors = _describe(np.stack(changes))
    vectors /= vectors.std((0, 1)) + 0.3 * vectors.std()
    plain, *changed = np.stack([own.mean(1) for own in np.split(vectors, ends[:-1], 1)], 1)  # each [K, C]
    mirror, *turned = (_least_cosine(plain, each) > _REVERSED for each in changed)
    return mirror, mirror and all(turned)


def _describe(crops: np.ndarray) -> np.ndarray:
    """[T, N, S, S, 3] -> [T, N, C], by the default model's trunk. Each quarter of a crop has its own part."""
    backbone = Backbone(replace(DEFAULT, encoder=False, coarsest=16))
    backbone.load(pretrained.trunk_state(pretrained.fetch(DETR_TRUNK), DETR_TRUNK.prefix, backbone.weight_shapes()))
    sizes = tf.fill([crops.shape[1], 2], _SIDE)
    cells = np.stack([backbone(tf.constant(each), sizes)["res4"].numpy() for each in crops])
    quarters = cells.reshape(*crops.shape[:2], 2, _CELLS // 2, 2, _CELLS // 2, -1).mean((3, 5))
    return np.asarray(quarters.reshape(*crops.shape[:2], -1))


def _least_cosine(plain: np.ndarray, changed: np.ndarray) -> float:
    """Over the pairs of classes, between what sets the two apart before the change and after it."""
    first, second = np.triu_indices(len(plain), 1)
    before, after = (each[first] - each[second] for each in (plain, changed))
    return float(
        np.min((before * after).sum(1) / (np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1) + 1e-9))
    )


def _crops(root: Path, samples: Sequence[Sample]) -> list[np.ndarray]:
    """Square ones [N, S, S, 3], of each class that has enough."""
    found = defaultdict[int, list[np.ndarray]](list)
    for sample in samples:
        picture = None
        for box, index, kind in zip(sample.boxes, sample.classes.tolist(), sample.kinds, strict=True):
            if kind == Kind.OBJECT and len(found[index]) < _CROPS_OF_A_CLASS:
                picture = picture or open_picture(root, sample, InputSpec(contrast="range"))
                limits = np.array([sample.width, sample.height])
                sides = np.minimum(1.1 * (box[2:] - box[:2]).max(), limits)
                left, top = ((box[:2] + box[2:] - sides) / 2).clip(0, limits - sides)
                view = View((left, top, left + sides[0], top + sides[1]), (_SIDE, _SIDE), (_SIDE, _SIDE))
                found[index].append(rendering.render(picture, view))
    enough = [own for own in found.values() if len(own) >= _LEAST_CROPS]
    return [np.stack(own[: max(_LEAST_CROPS, _MOST_CROPS // len(enough))]) for own in enough]
