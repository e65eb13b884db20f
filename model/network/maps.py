"""Feature maps go by name. A source makes some, and its specs tell everything else what it needs to know of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from model.config import DetectorConfig
from model.network.blocks import Block

Maps = dict[str, tf.Tensor]  # each [B, H / stride, W / stride, channels]


class Branch(NamedTuple):
    """How a map from beside the trunk joins the neck."""

    name: str  # of its layers there
    hidden: bool  # it has a hidden layer. If not, it is linear and starts at zero, so a parent's layers still fit


class MapSpec(NamedTuple):
    channels: int
    stride: int
    settings: str = ""  # whatever decides its values, beside the weights and the image
    branch: Branch | None = None  # None for a stage of the trunk
    for_neck: bool = True  # or else it is there for the mask head alone


Specs = Mapping[str, MapSpec]


def stages(specs: Specs) -> dict[str, MapSpec]:
    """The trunk's maps that the neck reads, finest first."""
    return {name: spec for name, spec in specs.items() if spec.branch is None and spec.for_neck}


class Source(Block):
    """A pretrained network that gives maps. Its weights' names start with its class's, in lower case."""

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(type(self).__name__.lower())

    @staticmethod
    def specs(config: DetectorConfig) -> Specs:
        """None, if a detector with this config does without it."""
        raise NotImplementedError

    def call(self, pixels: tf.Tensor, image_sizes: tf.Tensor, earlier: Maps) -> Maps:
        """From normalised images [B, H, W, 3], their sizes [B, 2], and the maps of the sources before it."""
        raise NotImplementedError

    def pretrained(self) -> dict[str, np.ndarray]:
        """Its published weights, if they do not come in the trunk's file."""
        return {}
