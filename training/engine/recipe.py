"""How a run trains, and the learning rate at each step."""

import math
from dataclasses import dataclass
from typing import Literal

from model.config import Shape


@dataclass(frozen=True)
class Sampling:
    anchors: int = 256  # for each image; up to half are objects
    regions: int = 64
    object_share: float = 0.25  # of the regions, at most
    proposals: int = 300  # that the regions are drawn from
    candidates: int = 600  # anchors per map that enter NMS
    even: bool = False  # draw positives evenly from the objects, not from their candidates
    inside_only: bool = False  # ignore anchors that cross the image's edge
    cells: int = 64  # the quality losses draw no anchors, but so many of each map's cells at the centres of objects


@dataclass(frozen=True)
class Recipe:
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    batch_size: int = 4  # over all devices
    warmup: float = 0.05  # of the steps
    drops: tuple[float, ...] = ()  # shares of the run at which the rate falls tenfold; none: cosine decay
    clip: float = 10.0  # the gradient's greatest norm
    trunk_from: int | None = None  # the stride of the first trunk stage that trains; None: frozen
    trunk_rate: float = 1.0  # the trunk's share of the learning rate
    flip: bool = True
    views: int = 2  # of each example, for a frozen trunk: plain, mirrored, then zoomed and cropped
    zooms: tuple[float, ...] = ()  # if any, every view but the first is zoomed by one of them, for a canvas
    turns: bool = False  # and is turned by quarters
    distant: float = 0.0  # the share of the canvases that show only views from far away
    canvas: Shape | None = None  # what a step sees is windows of views on this shape; None: each view as it is
    mosaics: float = 0.0  # the share of the canvases that are cut in four
    rare: float = 0.0  # a class in a smaller share of the examples has them repeated
    standardize: bool = False  # the maps that the neck reads
    dropout: float = 0.0  # of those maps' channels
    outlines: int = 0  # boxes of each image in which the mask head trains
    only_classes: tuple[int, ...] = ()  # from 1. If any, the other classes are unlabelled in the data
    sampling: Sampling = Sampling()
    epochs: int = 0  # 0: follow the dataset's size

    def rate(self, step: float, steps: int) -> float:
        """For the update that follows `step` finished ones."""
        warmup = max(1, round(self.warmup * steps))
        if step < warmup:
            return self.learning_rate * min(1, (step + 1) / warmup)
        if self.drops:
            return self.learning_rate * 0.1 ** sum(step >= drop * steps for drop in self.drops)
        return self.learning_rate * (0.01 + 0.99 * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2)
