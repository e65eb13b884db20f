"""The rest of DETR, run on the cached encoder maps: model-labelled boxes for what people left out, and soft targets."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from model import labels, pretrained
from model.imaging.detections import pairwise_iou
from model.network.encoder import FREQUENCIES, PHASES
from model.presets import DETR_TRUNK
from recipes.default_model.photos import VOC_CLASSES, Photos
from training.console import Bar
from training.conversion import coco_checkpoints
from training.datasets.records import Kind, Sample
from training.inputs.cache import FeatureCache
from training.inputs.examples import Example, SoftSample

_SURE, _POSSIBLE = 0.75, 0.4  # from here up a teacher's box is an object, or at least no background
_UNCONFIRMED = 0.6  # what is left of the confidence in a box that the other view should have shown, and did not
_SOFT_SHARE, _TEMPERATURE = 0.3, 2.0
_TEACHERS_TRUST = 0.5  # in the edges of its boxes, against people's
_UNLABELLED = (
    0.15  # how far background counts as an object of a class that people did not label, and the teacher missed
)


class Teacher:
    def __init__(self, classes: list[str]) -> None:
        tensors = pretrained.read_safetensors(pretrained.fetch(DETR_TRUNK))
        self._weights = {name.removeprefix("model."): v for name, v in tensors.items() if v.ndim <= 2}
        by_id = coco_checkpoints.CLASSES.read_text().splitlines()
        self._columns = [by_id.index(labels.coco_spelling(name)) + 1 for name in classes] + [-1]

    def __call__(self, encoded: np.ndarray, example: Example) -> tuple[np.ndarray, np.ndarray]:
        """Boxes [100, 4] in the photo's pixels, and logits [100, K + 1] with "no object" last."""
        height, width = example.view.size
        memory = encoded[: math.ceil(height / 32), : math.ceil(width / 32)]
        placed, memory = (memory + _positions(*memory.shape[:2])).reshape(-1, 256), memory.reshape(-1, 256)
        queries = self._weights["query_position_embeddings.weight"]
        x = np.zeros_like(queries)
        for layer in (f"decoder.layers.{n}" for n in range(6)):
            x = self._attend(f"{layer}.self_attn", x, x + queries, x + queries, x)
            x = self._attend(f"{layer}.encoder_attn", x, x + queries, placed, memory)
            x = self._norm(
                f"{layer}.final_layer_norm", x + self._dense(f"{layer}.fc2", self._dense(f"{layer}.fc1", x).clip(0))
            )
        x = self._norm("decoder.layernorm", x)
        logits = self._dense("class_labels_classifier", x)[:, self._columns]
        for n in range(3):
            x = self._dense(f"bbox_predictor.layers.{n}", x.clip(0) if n else x)
        centre, size = (1 / (1 + np.exp(-x))).reshape(-1, 2, 2).swapaxes(0, 1)
        centre[:, 0] = 1 - centre[:, 0] if example.flip else centre[:, 0]
        boxes = np.concatenate([centre - size / 2, centre + size / 2], 1) * [width, height, width, height]
        return example.view.to_picture(boxes), logits

    def _dense(self, name: str, x: np.ndarray) -> np.ndarray:
        return np.asarray(x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])

    def _norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return np.asarray(x * self._weights[f"{name}.weight"] + self._weights[f"{name}.bias"])

    def _attend(self, name: str, x: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        queries, keys, values = (
            self._dense(f"{name}.{part}_proj", each).reshape(-1, 8, 32).swapaxes(0, 1)
            for part, each in zip("qkv", inputs, strict=True)
        )
        mixed = (_softmax(queries @ keys.swapaxes(1, 2) / math.sqrt(32)) @ values).swapaxes(0, 1).reshape(-1, 256)
        return self._norm(f"{name}_layer_norm", x + self._dense(f"{name}.out_proj", mixed))


def _positions(rows: int, columns: int) -> np.ndarray:
    down, across = (np.sin(np.arange(1, n + 1)[:, None] / n * FREQUENCIES + PHASES) for n in (rows, columns))
    return np.concatenate(np.broadcast_arrays(down[:, None], across[None]), -1, dtype=np.float32)


def label(photos: Photos, cache: FeatureCache) -> Photos:
    """The training photos with people's boxes and the teacher's together."""
    teacher = Teacher(photos.classes)

    def one(source: str, sample: Sample) -> Sample:
        exhaustive = {"voc2007": VOC_CLASSES, "coco80": len(photos.classes), "unlabelled": 0}[source]
        views = photos.views(source, sample)[: 1 if exhaustive else 2]  # a second opinion, where people gave none
        opinions = [teacher(cache.get(view, ["encoder"])["encoder"].values(), view) for view in views]
        bar.advance()
        return _combine(sample, opinions, views[-1].view.crop, exhaustive)

    with Bar("Labelling", sum(map(len, photos.train.values()))) as bar, ThreadPoolExecutor(2) as pool:
        train = {source: list(pool.map(partial(one, source), samples)) for source, samples in photos.train.items()}
    return replace(photos, train=train)


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(odds / odds.sum(-1, keepdims=True))


def _combine(
    sample: Sample, opinions: list[tuple[np.ndarray, np.ndarray]], crop: tuple[float, ...], exhaustive: int
) -> SoftSample:
    """People have labelled every object of the classes before `exhaustive`."""
    boxes, logits = opinions[0]
    targets = np.eye(logits.shape[1] - 1, dtype=np.float32)[sample.classes]
    overlap = pairwise_iou(sample.boxes, boxes)
    best = (overlap * (overlap >= 0.6) * (1.01 - _softmax(logits)[:, -1])).argmax(1)
    seen = overlap[np.arange(len(best)), best] >= 0.6
    targets[seen] += _SOFT_SHARE * (_softmax(logits[best[seen], :-1] / _TEMPERATURE) - targets[seen])
    kinds = np.where(sample.kinds == Kind.CROWD, Kind.CROWD, Kind.OBJECT)  # VOC's difficult objects are objects too

    boxes = sample.boxes
    if exhaustive < targets.shape[1]:
        more, logits, confidence = _fuse(opinions, crop)
        new = (
            (logits[:, :-1].argmax(1) >= exhaustive)
            & (confidence >= _POSSIBLE)
            & (more[:, 2:] - more[:, :2] > 2).all(1)
        )
        new &= pairwise_iou(more, sample.boxes).max(1, initial=0) < 0.6
        boxes, targets = np.concatenate([boxes, more[new]]), np.concatenate([targets, _softmax(logits[new, :-1] / 1.5)])
        kinds = np.concatenate([kinds, np.where(confidence[new] >= _SURE, Kind.OBJECT, Kind.DIFFICULT)])
    trust = np.where(np.arange(len(boxes)) < len(sample.boxes), 1, _TEACHERS_TRUST)
    unlabelled = _UNLABELLED * (np.arange(targets.shape[1]) >= exhaustive)
    plain = boxes, targets.argmax(1).astype(np.int32), kinds.astype(np.uint8)
    return SoftSample(sample.name, sample.digest, sample.width, sample.height, *plain, targets, trust, unlabelled)


def _fuse(opinions: list[tuple[np.ndarray, np.ndarray]], crop: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    """One box, logits and confidence for each object that the plain view or the zoomed one, of `crop`, shows."""
    boxes, logits = (np.concatenate(parts) for parts in zip(*opinions, strict=True))
    zoomed = np.arange(len(boxes)) >= len(opinions[0][0])
    scores = _softmax(logits)[:, :-1]
    classes, confidence, overlap = scores.argmax(1), scores.max(1), pairwise_iou(boxes, boxes)
    fused, free = [], confidence >= 0.2
    for index in np.lexsort((-confidence, zoomed)):
        if not free[index]:
            continue
        same = free & (classes == classes[index]) & (overlap[index] > 0.6)
        free &= ~same
        others = np.flatnonzero(same & (zoomed != zoomed[index]))
        shown = zoomed[index] or ((boxes[index, :2] >= crop[:2]).all() and (boxes[index, 2:] <= crop[2:]).all())
        pair = [index, others[confidence[others].argmax()]] if len(others) and shown else [index]
        doubt = _UNCONFIRMED if shown and len(pair) < len(opinions) else 1
        fused.append(np.concatenate([boxes[pair].mean(0), logits[pair].mean(0), [doubt * confidence[pair].mean()]]))
    rows = np.array(fused, np.float32).reshape(-1, logits.shape[1] + 5)
    return rows[:, :4], rows[:, 4:-1], rows[:, -1]
