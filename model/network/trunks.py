"""Pretrained feature extractors. Layers are named as in the published weight files."""

import itertools
from collections.abc import Sequence

import tensorflow as tf

from model.config import MASK_MAPS, DetectorConfig
from model.network.blocks import Block, Conv
from model.network.maps import Maps, MapSpec, Source, Specs


class _Residual(Block):
    def __init__(self, name: str, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__(name)
        self.outputs = 4 * width if bottleneck else width
        plan = [(inputs, width, 3, stride), (width, width, 3, 1)]
        if bottleneck:
            plan = [(inputs, width, 1, 1), (width, width, 3, stride), (width, self.outputs, 1, 1)]
        self.convs = [Conv(f"{name}.conv{n}", *step, norm=True) for n, step in enumerate(plan, 1)]
        changes_shape = stride > 1 or inputs != self.outputs
        self.shortcut = (
            Conv(f"{name}.downsample", inputs, self.outputs, 1, stride, norm=True) if changes_shape else None
        )

    def call(self, x: tf.Tensor) -> tf.Tensor:
        y = x
        for conv in self.convs[:-1]:
            y = tf.nn.relu(conv(y))
        return tf.nn.relu(self.convs[-1](y) + (x if self.shortcut is None else self.shortcut(x)))


class _ResNetStem(Block):
    outputs = 64

    def __init__(self) -> None:
        super().__init__("trunk.stem")
        self.conv = Conv("trunk.conv1", 3, self.outputs, 7, 2, norm=True)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        # After the ReLU a border of zeros never wins a maximum.
        x = tf.pad(tf.nn.relu(self.conv(x)), [[0, 0], [1, 1], [1, 1], [0, 0]])
        return tf.nn.max_pool2d(x, 3, 2, "VALID")


class _VggGroup(Block):
    def __init__(self, indices: Sequence[int], inputs: int, outputs: int) -> None:
        super().__init__(f"trunk.group{indices[0]}")
        self.outputs, self.pools = outputs, indices[0] > 0
        self.convs = [Conv(f"trunk.features.{i}", inputs if i == indices[0] else outputs, outputs, 3) for i in indices]

    def call(self, x: tf.Tensor) -> tf.Tensor:
        if self.pools:
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        for conv in self.convs:
            x = tf.nn.relu(conv(x))
        return x


def _resnet(depths: Sequence[int], bottleneck: bool) -> list[tuple[int, Block]]:
    blocks: list[tuple[int, Block]] = [(4, _ResNetStem())]
    for stage, depth in enumerate(depths):
        for index in range(depth):
            name, stride = f"trunk.layer{stage + 1}.{index}", 2 if stage and not index else 1
            blocks.append((4 << stage, _Residual(name, blocks[-1][1].outputs, 64 << stage, stride, bottleneck)))
    return blocks


def _vgg16() -> list[tuple[int, Block]]:
    indices = [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)]
    channels = itertools.pairwise([3, 64, 128, 256, 512, 512])
    return [(1 << n, _VggGroup(group, *pair)) for n, (group, pair) in enumerate(zip(indices, channels, strict=True))]


class Trunk(Source):
    """Its maps are its stages' outputs: `res2` at stride 4 to `res5` at stride 32, or VGG's `conv5` at stride 16."""

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
        if config.trunk == "vgg16":
            blocks = _vgg16()
        else:
            depths = (3, 4, 6, 3) if config.trunk == "resnet50" else (2, 2, 2, 2)
            blocks = _resnet(depths if config.coarsest == 32 else depths[:3], bottleneck=config.trunk == "resnet50")
        self.strides, self.blocks = [stride for stride, _ in blocks], [block for _, block in blocks]
        self.names = {name: spec.stride for name, spec in self.specs(config).items()}

    @staticmethod
    def specs(config: DetectorConfig) -> Specs:
        if config.trunk == "vgg16":
            return {"conv5": MapSpec(512, 16)}
        per_stride = 64 if config.trunk == "resnet50" else 16
        every = {
            f"res{n}": MapSpec(per_stride << n, 1 << n, for_neck=1 << n >= config.stride)
            for n in range(2, config.coarsest.bit_length())
        }
        return {name: spec for name, spec in every.items() if spec.for_neck or (config.masks and name in MASK_MAPS)}

    def train_from(self, stride: int | None) -> None:
        """Freeze the stages finer than `stride`, or all of them for None."""
        for block_stride, block in zip(self.strides, self.blocks, strict=True):
            if stride is None or block_stride < stride:
                block.trainable = False

    def call(self, pixels: tf.Tensor, image_sizes: tf.Tensor, earlier: Maps) -> Maps:
        x, at_stride = pixels, {}
        for stride, block in zip(self.strides, self.blocks, strict=True):
            at_stride[stride] = x = block(x)
        return {name: at_stride[stride] for name, stride in self.names.items()}
