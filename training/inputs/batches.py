"""Which examples each step trains on. The order is a function of (seed, step), so a resumed run repeats it."""

import functools
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from model.config import Shape
from model.errors import UserError
from training.inputs.examples import Example


class Batching(Protocol):
    """The part of a recipe that decides what is shown."""

    @property
    def batch_size(self) -> int: ...
    @property
    def flip(self) -> bool: ...
    @property
    def views(self) -> int: ...
    @property
    def trunk_from(self) -> int | None: ...


class BatchOrder:
    """A batch holds examples of one padded shape. Each epoch shows every example once."""

    def __init__(self, examples: Sequence[Example], recipe: Batching, seed: int) -> None:
        if not examples:
            raise UserError("The training split is empty: there is nothing to train on.")
        self.examples, self._recipe, self._seed = examples, recipe, seed
        self._by_shape: dict[Shape, list[int]] = defaultdict(list)
        for index, example in enumerate(examples):
            self._by_shape[example.view.shape].append(index)
        self.steps_per_epoch = sum(math.ceil(len(group) / recipe.batch_size) for group in self._by_shape.values())
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)

    def __getitem__(self, step: int) -> list[Example]:
        epoch, position = divmod(step, self.steps_per_epoch)
        return [self._vary(index, epoch, step) for index in self._epoch(epoch)[position].tolist()]

    def first_showings(self, steps: int) -> list[Example]:
        """What a frozen trunk sees in `steps` steps, by image. Nothing is new once each view has had its epoch."""
        first_steps = range(min(steps, self._recipe.views * self.steps_per_epoch))
        shown = {(e.sample.name, e.view, e.flip): e for step in first_steps for e in self[step]}
        return sorted(shown.values(), key=lambda example: example.sample.name)

    def _vary(self, index: int, epoch: int, step: int) -> Example:
        # Taking turns shows all views equally often, even in a short run.
        turn = (epoch + index + self._seed) % self._recipe.views
        example = replace(self.examples[index], flip=self._recipe.flip and turn % 2 == 1)
        if self._recipe.trunk_from:
            return example.jittered(np.random.default_rng([self._seed, step, index]))
        if turn < 2:
            return example
        # Drawn from the image alone, so that other runs find these views in the cache.
        return example.jittered(
            np.random.default_rng([turn, zlib.crc32(f"{example.sample.digest}{example.view}".encode())])
        )

    def _shuffle(self, epoch: int) -> list[np.ndarray]:
        random, size = np.random.default_rng([self._seed, epoch]), self._recipe.batch_size
        batches = [
            batch
            for group in self._by_shape.values()
            for batch in np.array_split(random.permutation(group), math.ceil(len(group) / size))
        ]
        return [batches[index] for index in random.permutation(len(batches))]
