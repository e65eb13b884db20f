"""The rest of DETR, run on the cached encoder maps: model-labelled boxes for what people left out, and soft targets."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from model import labels, pretrained, runtime
from model.imaging.detections import pairwise_iou
from model.presets import DETR_TRUNK
from recipes.default_model.photos import VOC_CLASSES, Photos
from training.console import Bar
from training.conversion import coco_checkpoints
from training.datasets.records import Kind, Sample
from training.inputs.examples import Example
from training.inputs.features import FeatureCache

_SURE, _POSSIBLE = 0.75, 0.4  # from here up a teacher's box is an object, or at least no background
_UNCONFIRMED = 0.6  # what is left of the confidence in a box that the other view should have shown, and did not
_SOFT_SHARE, _TEMPERATURE = 0.3, 2.0


@dataclass
class Labelled:
    """A photo's boxes, people's and the teacher's together. `sample.classes` counts them, and indexes the rest."""

    sample: Sample
    targets: np.ndarray  # [G, K], each a distribution over the classes
    by_people: np.ndarray  # bool [G]
    exhaustive: int  # people labelled every object of the classes before this one


class Teacher:
    def __init__(self, classes: list[str]) -> None:
        tensors = pretrained.read_safetensors(pretrained.fetch(DETR_TRUNK))
        self._weights = {name.removeprefix("model."): torch.tensor(v) for name, v in tensors.items() if v.ndim <= 2}
        by_id = coco_checkpoints.CLASSES.read_text().splitlines()
        self._columns = [by_id.index(labels.coco_spelling(name)) + 1 for name in classes] + [-1]

    @torch.no_grad()
    def __call__(self, encoded: np.ndarray, example: Example) -> tuple[np.ndarray, np.ndarray]:
        """Boxes [100, 4] in the photo's pixels, and logits [100, K + 1] with "no object" last."""
        height, width = example.view.size
        memory = torch.from_numpy(encoded[: math.ceil(height / 32), : math.ceil(width / 32)])
        placed, memory = (memory + _positions(*memory.shape[:2])).flatten(0, 1), memory.flatten(0, 1)
        queries = self._weights["query_position_embeddings.weight"]
        x = torch.zeros_like(queries)
        for layer in (f"decoder.layers.{n}" for n in range(6)):
            x = self._attend(f"{layer}.self_attn", x, x + queries, x + queries, x)
            x = self._attend(f"{layer}.encoder_attn", x, x + queries, placed, memory)
            x = self._norm(
                f"{layer}.final_layer_norm", x + self._dense(f"{layer}.fc2", self._dense(f"{layer}.fc1", x).relu())
            )
        x = self._norm("decoder.layernorm", x)
        logits = self._dense("class_labels_classifier", x)[:, self._columns]
        for n in range(3):
            x = self._dense(f"bbox_predictor.layers.{n}", x.relu() if n else x)
        centre, size = x.sigmoid().numpy().reshape(-1, 2, 2).swapaxes(0, 1)
        centre[:, 0] = 1 - centre[:, 0] if example.flip else centre[:, 0]
        boxes = np.concatenate([centre - size / 2, centre + size / 2], 1) * [width, height, width, height]
        return example.view.to_picture(boxes), logits.numpy()

    def _dense(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.linear(x, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, [256], self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _attend(self, name: str, x: torch.Tensor, *inputs: torch.Tensor) -> torch.Tensor:
        heads = [
            self._dense(f"{name}.{p}_proj", v).view(1, -1, 8, 32).transpose(1, 2)
            for p, v in zip("qkv", inputs, strict=True)
        ]
        mixed = functional.scaled_dot_product_attention(*heads)[0].transpose(0, 1).flatten(1)
        return self._norm(f"{name}_layer_norm", x + self._dense(f"{name}.out_proj", mixed))


def _positions(rows: int, columns: int) -> torch.Tensor:
    index = torch.arange(128)
    down, across = (
        torch.sin(
            torch.arange(1, n + 1)[:, None] / n * 2 * math.pi / 10_000 ** (index // 2 / 64) + index % 2 * math.pi / 2
        )
        for n in (rows, columns)
    )
    return torch.cat([down[:, None].expand(-1, columns, -1), across[None].expand(rows, -1, -1)], -1)


def label(photos: Photos, cache: FeatureCache, work: Path) -> dict[str, Labelled]:
    """By the photo's name."""
    file = work / "labels.pickle"
    if not file.exists():
        teacher, done = Teacher(photos.classes), {}

        def of_photo(source: str, sample: Sample) -> Labelled:
            exhaustive = {"voc2007": VOC_CLASSES, "coco80": len(photos.classes), "unlabelled": 0}[source]
            views = photos.views(source, sample)[: 1 if source == "coco80" else 2]
            opinions = [teacher(cache.get(view, slice(-1, None))[0].values(), view) for view in views]
            return _combine(sample, opinions, views[-1].view.crop, exhaustive)

        pairs = [(source, sample) for source, samples in photos.train.items() for sample in samples]
        with Bar("Labelling", len(pairs)) as bar, ThreadPoolExecutor(runtime.usable_cores()) as pool:
            for labelled_photo in pool.map(lambda pair: of_photo(*pair), pairs):
                done[labelled_photo.sample.name] = labelled_photo
                bar.advance()
        file.write_bytes(pickle.dumps(done))
    labelled: dict[str, Labelled] = pickle.loads(file.read_bytes())
    return labelled


def _softmax(logits: np.ndarray) -> np.ndarray:
    return np.asarray(torch.from_numpy(logits).softmax(-1).numpy())


def _combine(
    sample: Sample, opinions: list[tuple[np.ndarray, np.ndarray]], crop: tuple[float, ...], exhaustive: int
) -> Labelled:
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
    order = np.arange(len(boxes), dtype=np.int32)
    counted = replace(sample, boxes=boxes, classes=order, kinds=kinds.astype(np.uint8))
    return Labelled(counted, targets, order < len(sample.boxes), exhaustive)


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
