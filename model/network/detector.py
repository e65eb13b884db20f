"""Faster R-CNN: one class for every preset."""

import keras
import numpy as np
import tensorflow as tf

from model.config import MASK_MAPS, DetectorConfig, kept_prefix
from model.network import scoring
from model.network.backbone import Backbone, map_specs
from model.network.blocks import Block
from model.network.box_head import BoxHead, refine
from model.network.maps import Maps
from model.network.mask_head import MaskHead
from model.network.necks import NECKS
from model.network.probe import Probe
from model.network.rpn import Rpn, propose
from model.network.verifier import Verifier
from model.ops import convolution, fusion


class Heads(Block):
    """All that reads the backbone's maps. Of its `classes`, it reports those in `detects`."""

    def __init__(self, config: DetectorConfig, classes: int, detects: tuple[int, ...]) -> None:
        super().__init__("heads")
        specs = map_specs(config)
        self.config, self._reported = config, np.isin(range(classes), detects).astype(np.float32)
        self.neck = NECKS[config.neck](config, specs)
        self.rpn = Rpn(config.rpn, self.neck.channels, config.stride)
        self.box_head = BoxHead(config, self.neck, classes)
        self.verifier = Verifier(specs, classes) if config.head.verifier else None
        self.probe = Probe(specs, classes) if config.head.probe else None
        self.mask_head = MaskHead(specs) if config.masks else None

    def call(self, maps: Maps, image_sizes: tf.Tensor) -> scoring.PaddedDetections:
        neck = self.neck(maps)
        proposals = propose(self.rpn(neck.levels), image_sizes, self.config.rpn)
        passes = [self.box_head(neck, proposals.boxes)]
        for _ in range(self.config.head.passes - 1):
            proposals = proposals._replace(boxes=refine(passes[-1], proposals.boxes, image_sizes))
            passes.append(self.box_head(neck, proposals.boxes))
        probe, verifier = (part(maps, proposals.boxes) if part else None for part in (self.probe, self.verifier))
        opinions = scoring.Opinions(passes, probe, verifier, self._reported)
        return scoring.detections(opinions, proposals, image_sizes, self.config.head)

    def tune_for_xla_on_cpu(self) -> None:
        """Prepare for a compiled training step: convolutions take faster gradients, and gathers copy whole cells."""
        self.rpn.after_gather = self.box_head.after_gather = fusion.finished
        for conv in self.convolutions():
            conv.method = convolution.convolve


class Detector(Block):
    def __init__(self, config: DetectorConfig, classes: int) -> None:
        super().__init__("detector")
        self.config, self.classes = config, classes
        self.backbone = Backbone(config)
        self.heads = Heads(config, classes, config.own_classes(classes))
        self.kept = [
            Heads(config.of_kept(kept), kept.classes, (*kept.detects, *(each.theirs for each in kept.backs)))
            for kept in config.kept
        ]
        for heads in self.kept:
            heads.trainable = False

    def call(self, images: tf.Tensor, image_sizes: tf.Tensor) -> dict[str, tf.Tensor]:
        """images uint8 [B, H, W, 3] and image_sizes int32 [B, 2] -> the serving signature's outputs."""
        return self.detect(self.backbone(images, image_sizes), image_sizes)

    def detect(self, maps: Maps, image_sizes: tf.Tensor) -> dict[str, tf.Tensor]:
        found = self.heads(maps, image_sizes)
        if self.kept:
            found = scoring.joined(
                [found, *(heads(maps, image_sizes) for heads in self.kept)], self.config, self.classes
            )
        return {**found._asdict(), "count": tf.reduce_sum(tf.cast(found.scores > 0, tf.int32), 1)}

    def with_maps(self, images: tf.Tensor, image_sizes: tf.Tensor) -> dict[str, tf.Tensor]:
        """Those outputs, and what `masks` reads if there is a mask head. So boxes can be chosen between the two."""
        maps = self.backbone(images, image_sizes)
        return self.detect(maps, image_sizes) | {name: maps[name] for name in MASK_MAPS if self.config.masks}

    def masks(self, boxes: tf.Tensor, **maps: tf.Tensor) -> dict[str, tf.Tensor]:
        """boxes [B, R, 4] -> "masks" [B, R, M, M]: on a grid over each box, the chance that a cell shows its object."""
        assert self.heads.mask_head is not None
        with tf.name_scope("masks"):  # so that the two ONNX graphs share no name, and can be joined
            return {"masks": tf.sigmoid(self.heads.mask_head(maps, boxes))}

    def _by_name(self) -> dict[str, keras.Variable]:
        prefixes = {id(weight): kept_prefix(n) for n, heads in enumerate(self.kept) for weight in heads.weights}
        return {prefixes.get(id(weight), "") + weight.name: weight for weight in self.weights}
