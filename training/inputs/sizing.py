"""Fitting a config to the data: input size, stride, tiling, anchors, and how many boxes to propose and keep."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from model.config import DetectorConfig, HeadConfig, InputSpec, RpnConfig, Tiling, round_up
from model.imaging import views
from training.datasets.records import Kind, Sample
from training.inputs.examples import Example, all_views, training_examples
from training.options import ModelOptions

THIN_NECKS = "fused", "context"  # whose input, stride and anchors can follow the data
# An object's side in network pixels: the square root of its area.
TOO_SMALL = 8  # hardly ever found
SMALLEST_GOOD = 20  # below this at the largest input, tile
_COMFORTABLE = 32  # what enlarging and tiling aim at
CRAMPED = 30  # below this, the input is enlarged
_NEEDS_STRIDE_8 = 48
_LARGEST_INPUT = 768  # past this, tiles give the same detail in less memory


class Crowd(NamedTuple):
    """Objects in a view."""

    most: int
    usual: float


def sides(sample: Sample) -> np.ndarray:
    return np.asarray(np.sqrt((sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1)))


def _small_side(samples: Sequence[Sample], spec: InputSpec | None) -> float:
    """How small the small objects are: the lower quartile of all, or the median of the smallest class.

    In network pixels under `spec`, and in the pictures' own without one.
    """
    objects = np.concatenate([s.kinds == Kind.OBJECT for s in samples])
    objects |= not objects.any()
    scales = [views.finest_scale(spec, s.width, s.height) if spec else 1 for s in samples]
    lengths = np.concatenate([sides(s) * scale for s, scale in zip(samples, scales, strict=True)])[objects]
    classes = np.concatenate([s.classes for s in samples])[objects]
    common = np.flatnonzero(np.bincount(classes) >= max(5, 0.01 * len(classes)))
    return float(min([np.percentile(lengths, 25), *(np.median(lengths[classes == index]) for index in common)]))


def _choose_input(
    spec: InputSpec, samples: Sequence[Sample], choices: ModelOptions, enlarge_under: int
) -> tuple[InputSpec, str]:
    if choices.image_size:
        spec = spec.with_long_side(choices.image_size)
    small = _small_side(samples, spec)
    why = f"the small objects are {small:.0f} px at {spec.long_side}x{spec.short_side}"
    largest = spec.long_side if choices.image_size else max(_LARGEST_INPUT, spec.long_side)
    native = float(np.median([max(s.width, s.height) for s in samples]))
    tile = choices.tile or bool(choices.tile_scale)
    if choices.tile is None and small * largest / spec.long_side < SMALLEST_GOOD and native > 1.25 * largest:
        tile = True
    if tile:
        scale = choices.tile_scale or round(min(1.0, _COMFORTABLE / _small_side(samples, None)), 3)
        if choices.tile and not choices.tile_scale:  # asked for, so finer than the whole view in any case
            scale = round(max(scale, min(1.0, 2 * spec.long_side / native)), 3)
        longest = np.concatenate([(s.boxes[:, 2:] - s.boxes[:, :2]).max(1, initial=0) for s in samples])
        overlap = int(np.clip(1.1 * scale * np.percentile(longest, 98), spec.short_side / 6, spec.short_side / 2))
        return replace(spec, tiling=Tiling(scale, overlap)), why
    if small < enlarge_under and largest > spec.long_side:
        return spec.with_long_side(min(round_up(spec.long_side * _COMFORTABLE / small, 64), largest)), why
    return spec, why


def fit_input(
    before: InputSpec,
    samples: Sequence[Sample],
    choices: ModelOptions,
    adapt: bool = True,
    enlarge_under: int = CRAMPED,
) -> tuple[InputSpec, list[str]]:
    """The input for this data, and the reasons in words. Without `adapt`, only the flags change it."""
    keeps_tiling, plain = not adapt and choices.tile is None and not choices.tile_scale, replace(before, tiling=None)
    if choices.tile is not None:
        plain = replace(plain, tiles_along=choices.tile)
    if not adapt:
        fixed = {"image_size": choices.image_size or before.long_side, "tile": bool(choices.tile)}
        choices = choices.model_copy(update=fixed)
    spec, why = _choose_input(plain, samples, choices, enlarge_under)
    if keeps_tiling:
        spec = replace(spec, tiling=before.tiling)

    sizes = [example.view.size for sample in samples for example in all_views(sample, spec)]
    cost = np.prod(sizes, 1).sum() / sum(np.prod(v.size) for s in samples for v in views.plan(plain, s.width, s.height))
    notes = [f"Input {spec.long_side}x{spec.short_side}: {why}."]
    if spec.tiling:
        notes.append(
            f"Tiles at scale {spec.tiling.scale:g}, overlapping by {spec.tiling.overlap} px, make them "
            f"{_small_side(samples, spec):.0f} px: {len(sizes) / len(samples):.0f} views of each image."
        )
    if cost != 1:
        notes.append(f"That takes about {cost:.1f} times the preset's time, in training and in serving.")
    return spec, notes


def stride_for(samples: Sequence[Sample], spec: InputSpec) -> int:
    return 8 if _small_side(samples, spec) < _NEEDS_STRIDE_8 else 16


def on_stride(stride: int, anchors: Sequence[Sequence[float]]) -> str:
    cost = f"which finds objects under {_NEEDS_STRIDE_8} px" if stride == 8 else "the faster one"
    return f"Stride {stride} ({cost}). Anchors of {', '.join(f'{size:g}' for level in anchors for size in level)} px."


def objects_in(examples: Sequence[Example]) -> np.ndarray:
    """Their boxes [N, 4], in network pixels."""
    return np.concatenate([boxes[labels > 0] for boxes, labels in (example.targets() for example in examples)])


def crowd(examples: Sequence[Example]) -> Crowd:
    counts = [int((example.targets()[1] > 0).sum()) for example in examples]
    return Crowd(max(counts), float(np.percentile(counts, 90)))


def fit_counts(
    config: DetectorConfig, samples: Sequence[Sample], spec: InputSpec, depth: int
) -> tuple[RpnConfig, HeadConfig]:
    """Raise every count that the most crowded view would exhaust. `depth` is the candidates for each proposal."""
    (most, usual), rpn, head = crowd(training_examples(samples, spec)), config.rpn, config.head
    proposals = max(rpn.proposals, round_up(max(2 * most, min(15 * usual, 250 + 2 * usual)), 50))
    detections = max(head.detections, round_up(1.5 * most, 50))
    return (
        replace(rpn, proposals=proposals, candidates=max(rpn.candidates, min(depth * proposals, 6000), proposals)),
        replace(head, detections=detections, candidates=max(head.candidates, min(3 * proposals, 6000), detections)),
    )
