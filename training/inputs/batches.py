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
from training.inputs.mask_targets import MaskTargets, mask_targets
from training.inputs.mosaics import Canvas, Mosaics

_PARTNERS = 12  # a canvas is filled up from so many views before its own, which are still in memory
_MOST_REPEATS = 3
_DISTANCES = 0.5, 0.3, 0.2  # zooms. A small dataset has a view at each, and a larger one at one of them
_SMALL_DATASET = 60


class Batching(Protocol):
    """The part of a recipe that decides what is shown."""

    @property
    def batch_size(self) -> int: ...
    @property
    def flip(self) -> bool: ...
    @property
    def views(self) -> int: ...
    @property
    def zooms(self) -> tuple[float, ...]: ...
    @property
    def turns(self) -> bool: ...
    @property
    def distant(self) -> float: ...
    @property
    def trunk_from(self) -> int | None: ...
    @property
    def canvas(self) -> Shape | None: ...
    @property
    def mosaics(self) -> float: ...
    @property
    def rare(self) -> float: ...
    @property
    def outlines(self) -> int: ...
    @property
    def only_classes(self) -> tuple[int, ...]: ...


class BatchOrder:
    """A batch holds examples of one padded shape, or canvases. Each epoch shows every example, and rare ones again."""

    def __init__(self, examples: Sequence[Example], recipe: Batching, seed: int, classes: int) -> None:
        if not examples:
            raise UserError("The training split is empty: there is nothing to train on.")
        self.examples, self._recipe, self._seed, self.classes = examples, recipe, seed, classes
        self.batch_size = recipe.batch_size
        self.unlabelled = np.isin(range(1, classes + 1), recipe.only_classes, invert=True) & bool(recipe.only_classes)
        labels = [example.targets()[1] for example in examples]
        present = [np.unique(own[own > 0]) - 1 for own in labels]
        shares = np.bincount(np.concatenate(present), minlength=classes).clip(1) / len(examples)
        repeats = np.sqrt(recipe.rare / shares).round().clip(1, _MOST_REPEATS)  # Gupta et al. 2019
        self._by_shape: dict[Shape, list[int]] = defaultdict(list)
        for index, (example, own) in enumerate(zip(examples, present, strict=True)):
            self._by_shape[recipe.canvas or example.view.shape] += [index] * int(repeats[own].max(initial=1))
        self.most_boxes, self._mosaics = max(1, *map(len, labels)), None
        if recipe.canvas:
            self.most_boxes += min(self.most_boxes + 4, 16)
            self.most_boxes = max(self.most_boxes, min(3 * self.most_boxes, 48) if recipe.distant else 0)
            boxes = np.bincount(np.concatenate(labels).clip(0), minlength=classes + 1)[1:]
            self._mosaics = Mosaics(recipe.canvas, recipe.mosaics, self.most_boxes, boxes.clip(1) ** -0.5)
        self._distant = defaultdict[str, list[Example]](list)  # by photo
        for example in examples if recipe.distant else ():
            self._distant[example.sample.name] += self._distant_views(example)
        self.steps_per_epoch = sum(math.ceil(len(group) / recipe.batch_size) for group in self._by_shape.values())
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffle)
        self._step = functools.lru_cache(maxsize=4 * _PARTNERS)(self._examples)

    def __getitem__(self, step: int) -> list[Example]:
        return self._step(step)

    def shape(self, step: int) -> Shape:
        return self._recipe.canvas or self[step][0].view.shape

    def canvases(self, step: int) -> list[Canvas]:
        """One for each of the step's examples."""
        if self._mosaics is None:
            return [Canvas.of(example, self.classes) for example in self[step]]
        recent = range(max(0, step - math.ceil(_PARTNERS / self._recipe.batch_size)), step + 1)
        others, random = [each for n in recent for each in self[n]], np.random.default_rng([self._seed, step, 0, 1])
        canvases = []
        for example in self[step]:
            if random.random() < self._recipe.distant and (own := self._from_afar(example)):
                rest = [view for other in others for view in self._from_afar(other)]
                canvases.append(self._mosaics.compose(own[random.integers(len(own))], rest, random, cut=False))
            else:
                canvases.append(self._mosaics.compose(example, others, random))
        return canvases

    def masks(self, step: int, canvases: Sequence[Canvas], rows: Sequence[int]) -> MaskTargets | tuple[()]:
        """For those of the step's canvases, if the mask head trains."""
        if not (count := self._recipe.outlines):
            return ()
        each = (mask_targets(canvases[row], count, np.random.default_rng([self._seed, step, row, 2])) for row in rows)
        return MaskTargets(*map(np.stack, zip(*each, strict=True)))

    def _examples(self, step: int) -> list[Example]:
        epoch, position = divmod(step, self.steps_per_epoch)
        return [self._vary(index, epoch, step) for index in self._epoch(epoch)[position].tolist()]

    def first_showings(self, steps: int) -> list[Example]:
        """What a frozen trunk sees in `steps` steps, by image. Nothing is new once each view has had its epoch."""
        first_steps = range(min(steps, self._recipe.views * self.steps_per_epoch))
        views = (view for step in first_steps for each in self[step] for view in [each, *self._from_afar(each)])
        shown = {(e.sample.name, e.view, e.flip, e.turns): e for e in views}
        return sorted(shown.values(), key=lambda example: example.sample.name)

    def _vary(self, index: int, epoch: int, step: int) -> Example:
        # In rotation, all views are shown equally often, even in a short run.
        recipe, number = self._recipe, (epoch + index + self._seed) % self._recipe.views
        example = self.examples[index]
        example = replace(example, flip=example.flip != (recipe.flip and number % 2 == 1))
        if recipe.trunk_from:
            random = np.random.default_rng([self._seed, step, index])
            return example.zoomed(random.choice(recipe.zooms), random) if recipe.zooms else example.jittered(random)
        random = np.random.default_rng([number, _key(example)])
        if not (recipe.zooms and number):
            return example if number < 2 else example.jittered(random)
        if recipe.turns:
            turns, flip = divmod(1 + (_key(example) + number) % 7, 2)
            example = replace(example, turns=turns, flip=bool(flip))
        return example.zoomed(random.choice(recipe.zooms), random)

    def _from_afar(self, example: Example) -> list[Example]:
        return self._distant.get(example.sample.name, [])

    def _distant_views(self, example: Example) -> list[Example]:
        """Those in which most of its objects can still be seen."""
        key, views = _key(example), []
        for number in range(key, key + (len(_DISTANCES) if len(self.examples) <= _SMALL_DATASET else 1)):
            view = example.zoomed(_DISTANCES[number % len(_DISTANCES)], np.random.default_rng(key))
            if 2 * (view.targets()[1] > 0).sum() >= (example.targets()[1] > 0).sum():
                views.append(replace(view, flip=self._recipe.flip and number % 2 == 1))
        return views

    def _shuffle(self, epoch: int) -> list[np.ndarray]:
        random, size = np.random.default_rng([self._seed, epoch]), self._recipe.batch_size
        batches = [
            batch
            for group in self._by_shape.values()
            for batch in np.array_split(random.permutation(group), math.ceil(len(group) / size))
        ]
        return [batches[index] for index in random.permutation(len(batches))]


def _key(example: Example) -> int:
    """Views are drawn from the image alone, so that other runs find them in the cache."""
    return zlib.crc32(f"{example.sample.digest}{example.view}".encode())
