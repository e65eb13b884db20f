"""Faster R-CNN: one class for every preset."""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from model.config import DetectorConfig, kept_prefix
from model.errors import UserError
from model.network.blocks import Block, Conv
from model.network.dinov2 import WIDTH, Dinov2
from model.network.encoder import Encoder
from model.network.head import BoxHead, PaddedDetections, best_of, refine, select
from model.network.necks import NECKS
from model.network.probe import Probe
from model.network.rpn import Rpn, propose
from model.network.trunks import Trunk
from model.network.verifier import Verifier
from model.ops import convolution
from model.ops.shapes import dims

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255


class Heads(Block):
    """All that reads the trunk's maps. Of its `classes`, it reports those in `detects`."""

    def __init__(self, config: DetectorConfig, channels: list[int], classes: int, detects: tuple[int, ...]) -> None:
        super().__init__("heads")
        self.config, self._reported = config, np.isin(range(classes), detects).astype(np.float32)
        self.neck = NECKS[config.neck](config, channels)
        self.rpn = Rpn(config.rpn, self.neck.channels, config.stride)
        self.head = BoxHead(config, self.neck.channels, self.neck.strides, classes)
        self.verifier = Verifier(channels[-1], classes) if config.head.verifier else None
        probed = [channels[-2], len(config.dinov2.layers) * WIDTH] if config.dinov2 else channels[-2:-1]
        self.probe = Probe(probed, classes) if config.head.probe else None

    def call(self, features: list[tf.Tensor], image_sizes: tf.Tensor) -> PaddedDetections:
        maps = self.neck(features)
        proposals = propose(self.rpn(maps), image_sizes, self.config.rpn)
        outputs = [self.head(maps, proposals.boxes)]
        for _ in range(self.config.head.passes - 1):
            proposals = proposals._replace(boxes=refine(outputs[-1], proposals.boxes, image_sizes))
            outputs.append(self.head(maps, proposals.boxes))

        def rescore(scores: tf.Tensor) -> tf.Tensor:
            if self.probe:
                scores = self.probe([features[n] for n in self.config.probed_maps], proposals.boxes, scores)
            if self.verifier:
                scores *= self.verifier(features[len(self.config.trunk_strides) - 1], proposals.boxes)
            return scores * self._reported

        return select(outputs, proposals, image_sizes, self.config.head, rescore)


class Detector(Block):
    def __init__(self, config: DetectorConfig, classes: int) -> None:
        super().__init__("detector")
        self.config = config
        self.trunk = Trunk(config)
        self.encoder = Encoder(self.trunk.channels[-1]) if config.encoder else None
        self.dinov2 = Dinov2(config.dinov2) if config.dinov2 else None
        self.own = Heads(config, self.trunk.channels, classes, config.own_classes(classes))
        self.kept = [Heads(config.of_kept(k), self.trunk.channels, k.classes, k.detects) for k in config.kept]
        self.neck, self.rpn, self.head = self.own.neck, self.own.rpn, self.own.head

    def call(self, images: tf.Tensor, image_sizes: tf.Tensor) -> dict[str, tf.Tensor]:
        """images uint8 [B, H, W, 3] and image_sizes int32 [B, 2] -> the serving signature's outputs."""
        return self.detect(self.extract(images, image_sizes), image_sizes)

    def extract(self, images: tf.Tensor, image_sizes: tf.Tensor) -> list[tf.Tensor]:
        """A map for each of `config.map_strides`. What lies outside an image's size is zero after normalisation."""
        batch, height, width, _ = dims(images)
        # Whole rows at a time: broadcasting over three channels is slow on a CPU.
        rows = tf.cast(tf.range(height)[None, :, None] < image_sizes[:, :1, None], tf.float32)
        columns = tf.cast(tf.range(3 * width)[None, None] < 3 * image_sizes[:, None, 1:], tf.float32)
        pixels = tf.cast(tf.reshape(images, [batch, height, 3 * width]), tf.float32) - tf.tile(_IMAGENET_MEAN, [width])
        pixels = tf.reshape(pixels * (columns * tf.tile(1 / _IMAGENET_DEVIATION, [width])) * rows, dims(images))
        # The neck halves and doubles its maps, so sides must divide by the coarsest stride.
        pixels = tf.pad(pixels, [[0, 0], [0, -height % 32], [0, -width % 32], [0, 0]])
        maps = list(self.trunk(pixels))
        maps += [self.encoder(maps[-1], image_sizes)] if self.encoder else []
        return [*maps, self.dinov2(pixels)] if self.dinov2 else maps

    def detect(self, features: list[tf.Tensor], image_sizes: tf.Tensor) -> dict[str, tf.Tensor]:
        found = self.own(features, image_sizes)
        if self.kept:
            found = best_of([found, *(heads(features, image_sizes) for heads in self.kept)])
        count = tf.reduce_sum(tf.cast(found.valid, tf.int32), 1)
        return {"boxes": found.boxes, "scores": found.scores, "classes": found.classes, "count": count}

    def fold(self) -> None:
        """Prepare for inference only: frozen batch norms merge into their convolutions."""
        for conv in self._convs():
            conv.fold()

    def tune_for_xla_on_cpu(self) -> None:
        """Prepare for a compiled training step: the convolutions above the trunk take faster gradients."""
        for conv in self._convs():
            if not conv.name.startswith("trunk."):
                conv.method = convolution.convolve

    def _convs(self) -> list[Conv]:
        return [layer for layer in self._flatten_layers() if isinstance(layer, Conv)]

    def _by_name(self) -> dict[str, keras.Variable]:
        prefixes = {id(weight): kept_prefix(n) for n, heads in enumerate(self.kept) for weight in heads.weights}
        return {prefixes.get(id(weight), "") + weight.name: weight for weight in self.weights}

    def variables_by_name(self) -> dict[str, tf.Variable]:
        return {name: weight.value for name, weight in self._by_name().items()}

    def state(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self._by_name().items()}

    def load(self, state: Mapping[str, np.ndarray], *, partial: bool = False) -> None:
        """Set weights by name. Unless `partial`, `state` must hold them all."""
        weights = self._by_name()
        if not partial and (missing := sorted(weights.keys() - state.keys())):
            raise UserError(f"The weights lack the tensor {missing[0]} ({len(missing)} missing in all).")
        for name, value in state.items():
            if name not in weights:
                raise UserError(f"The weights hold the tensor {name}, which this detector does not have.")
            if value.shape != tuple(weights[name].shape):
                raise UserError(f"The tensor {name} has the shape {value.shape}, not {tuple(weights[name].shape)}.")
            weights[name].assign(value.astype(np.float32, copy=False))

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(weight.shape) for name, weight in self._by_name().items()}
