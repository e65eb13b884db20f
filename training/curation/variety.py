"""Choosing the photos that add most to those already taken: many objects, of kinds that are not yet covered.

A sample of all photos' regions are the landmarks. A photo covers a landmark by its regions that resemble it, and
each landmark's worth grows with the logarithm of its cover. That is submodular, so a greedy choice is near the best.
"""

import hashlib
import heapq
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from model.imaging.detections import Detections

_LANDMARKS = 1000
_UNRELATED = 0.4  # the cosine under which two regions have nothing in common
_NOISE, _OTHER_SCENE = 0.03, 0.2  # cosine distances between the same cell of two photos
_UNEVEN = 4  # times the median of those
_SAME_PIXELS = 12  # levels of 255, in a thumbnail
_GROWTH = 1.5  # of the photos, after which the landmarks are drawn again
_UNSURE_BOXES = 5
_SURE = 0.25  # what is left of a photo's worth if the model has no doubt about it


class Glimpse(NamedTuple):
    """The vectors have a length of 127."""

    regions: np.ndarray  # int8 [R, C]
    weights: np.ndarray  # [R]: how likely each is an object
    layout: np.ndarray  # int8 [cells, C']
    thumbnail: np.ndarray  # uint8

    @classmethod
    def of(cls, regions: np.ndarray, weights: np.ndarray, layout: np.ndarray, thumbnail: np.ndarray) -> "Glimpse":
        return cls(_coded(regions), weights.astype(np.float32), _coded(layout), thumbnail.ravel())


def _coded(vectors: np.ndarray) -> np.ndarray:
    return np.asarray((127 * _unit(vectors)).round(), np.int8)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9), np.float32)


def shuffled(names: Iterable[str]) -> list[str]:
    """The same order every time, and a new photo does not disturb the others'."""
    return sorted(names, key=lambda name: hashlib.sha256(os.fsencode(name)).digest())


def uncertainty(found: Detections) -> float:
    """From 0 to 1: how near to even the odds of the photo's most doubtful boxes are."""
    doubts = np.sort(4 * found.scores * (1 - found.scores))[-_UNSURE_BOXES:]
    return float(doubts.sum() / _UNSURE_BOXES)


class Variety:
    def __init__(self) -> None:
        self.glimpses: dict[str, Glimpse] = {}  # add to it at any time
        self._landmarks, self._drawn_from = np.zeros((0, 0), np.float32), 0
        self._covers: dict[str, np.ndarray] = {}

    def order(
        self, taken: Collection[str], among: Iterable[str], uncertainties: Mapping[str, float] | None = None
    ) -> Iterator[str]:
        """The best first, given those before it. A near-duplicate of one that is taken or given is left out."""
        if len(self.glimpses) > _GROWTH * self._drawn_from:
            self._draw_landmarks()
        known = [name for name in taken if name in self.glimpses]
        covered = 1 + sum(map(self._cover, known), np.zeros(len(self._landmarks), np.float32))
        given = _Pictures(self.glimpses[name] for name in known)

        def loss(name: str) -> float:
            weight = _SURE + uncertainties[name] if uncertainties else 1
            return -weight * float(np.log1p(self._cover(name) / covered).sum())

        # A photo's gain only falls, so most need not be worked out again (Minoux 1978).
        heap = sorted((loss(name), name) for name in among if name in self.glimpses and name not in taken)
        while heap:
            _, name = heapq.heappop(heap)
            if heap and (fresh := (loss(name), name)) > heap[0]:
                heapq.heappush(heap, fresh)
            elif self.glimpses[name] not in given:
                covered += self._cover(name)
                given.add(self.glimpses[name])
                yield name

    def _draw_landmarks(self) -> None:
        glimpses = [self.glimpses[name] for name in sorted(self.glimpses)]
        regions, weights = np.concatenate([g.regions for g in glimpses]), np.concatenate([g.weights for g in glimpses])
        odds = weights.astype(np.float64)
        chosen = np.random.default_rng(0).choice(len(regions), _LANDMARKS, p=odds / odds.sum())
        self._landmarks, self._drawn_from, self._covers = regions[chosen] / np.float32(127**2), len(glimpses), {}

    def _cover(self, name: str) -> np.ndarray:
        if name not in self._covers:
            regions, weights, *_ = self.glimpses[name]
            likeness = ((regions.astype(np.float32) @ self._landmarks.T - _UNRELATED) / (1 - _UNRELATED)).clip(0)
            self._covers[name] = (weights @ likeness**2).astype(np.float16)
        return self._covers[name]


class _Pictures:
    """A set that also contains the near-duplicates of its members."""

    def __init__(self, glimpses: Iterable[Glimpse]) -> None:
        self._layouts, self._thumbnails = list[np.ndarray](), list[np.ndarray]()
        for glimpse in glimpses:
            self.add(glimpse)

    def add(self, glimpse: Glimpse) -> None:
        self._layouts.append(_unit(glimpse.layout))
        self._thumbnails.append(glimpse.thumbnail)

    def __contains__(self, glimpse: Glimpse) -> bool:
        if not self._layouts:
            return False
        # On a blank ground, DINOv2 makes much of a little noise.
        if np.abs(np.subtract(self._thumbnails, glimpse.thumbnail, dtype=np.int16)).max(1).min() <= _SAME_PIXELS:
            return True
        # A slight shift changes all cells a little. A new object before a fixed camera changes a few, a lot.
        distances = 1 - np.einsum("nkc,kc->nk", self._layouts, _unit(glimpse.layout))
        return bool((distances.max(1) < np.minimum(_OTHER_SCENE, _NOISE + _UNEVEN * np.median(distances, 1))).any())
