"""From the backbone's maps to the levels that the RPN and the box head share."""

import itertools
from typing import NamedTuple

import tensorflow as tf

from model.config import DetectorConfig
from model.network.blocks import Block, Conv, GroupNorm
from model.network.maps import Maps, MapSpec, Specs, stages
from model.ops.shapes import depth_to_space, dims

CONTEXT_STRIDE = 32


class NeckOutput(NamedTuple):
    levels: list[tf.Tensor]  # each [B, H, W, C], finest first
    context: tf.Tensor | None = None  # at CONTEXT_STRIDE


def _double_onto(coarse: tf.Tensor, fine: tf.Tensor) -> tf.Tensor:
    """fine + coarse at twice its size. Written as a broadcast: XLA has no gradient for a nearest resize."""
    batch, height, width, channels = dims(coarse)
    quads = tf.reshape(fine, [batch * height, 2, width, 2, channels])
    return tf.reshape(quads + tf.reshape(coarse, [batch * height, 1, width, 1, channels]), dims(fine))


class Neck(Block):
    def __init__(self, config: DetectorConfig, specs: Specs) -> None:
        super().__init__("neck")
        self.channels = config.neck_channels
        self.strides = [config.stride]  # of the levels that the box head pools from
        self.stages = stages(specs)

    def _laterals(self, norm: bool = False) -> dict[str, Conv]:
        return {
            n: Conv(f"neck.lateral{s.stride}", s.channels, self.channels, norm=norm) for n, s in self.stages.items()
        }

    def _norms(self) -> dict[str, GroupNorm]:
        return {name: GroupNorm(f"neck.norm{spec.stride}", self.channels) for name, spec in self.stages.items()}


class FusedNeck(Neck):
    """Projects each of the trunk's maps to a few channels, and sums them at the finest stride."""

    def __init__(self, config: DetectorConfig, specs: Specs) -> None:
        super().__init__(config, specs)
        self.laterals, self.norms = self._laterals(), self._norms()
        self.blend = Conv("neck.blend", self.channels, self.channels, 3)

    def call(self, maps: Maps) -> NeckOutput:
        *finer, total = (self.norms[name](conv(maps[name])) for name, conv in self.laterals.items())
        for level in reversed(finer):
            total = _double_onto(total, level)
        return NeckOutput([tf.nn.relu(self.blend(total))])


class ContextNeck(Neck):
    """Sums all maps at stride 16, derives stride 8 from that, and makes a context map from any `res5` and the branches.

    The level at stride 16 does not depend on the finer one, so weights trained at either stride suit the other.
    """

    def __init__(self, config: DetectorConfig, specs: Specs) -> None:
        super().__init__(config, specs)
        self.strides = [stride for stride in (8, 16) if stride >= config.stride]
        self.laterals, self.norms = self._laterals(), self._norms()
        self.blends = [Conv(f"neck.blend{n}", self.channels, self.channels, 3) for n in range(2)]
        self.upsample = Conv("neck.upsample", self.channels, 4 * self.channels) if config.stride == 8 else None
        self.context = Conv("neck.context", specs["res5"].channels, config.head.context) if "res5" in specs else None
        self.branches = {name: _Branch(config, spec) for name, spec in specs.items() if spec.branch}

    @staticmethod
    def readers(specs: Specs) -> dict[str, list[str]]:
        """For each map, the names of the 1x1 layers that read it."""
        readers = {name: [f"neck.lateral{spec.stride}"] for name, spec in stages(specs).items()}
        readers.get("res5", []).append("neck.context")
        for name, spec in specs.items():
            if spec.branch:
                parts = ["hidden"] if spec.branch.hidden else ["lateral", "context"]
                readers[name] = [f"neck.{spec.branch.name}.{part}" for part in parts]
        return readers

    def call(self, maps: Maps) -> NeckOutput:
        at_stride = {s.stride: self.norms[name](self.laterals[name](maps[name])) for name, s in self.stages.items()}
        context = self.context(maps["res5"]) if self.context else 0
        for name, branch in self.branches.items():
            lateral, more_context = branch(maps[name])
            at_stride[branch.stride] += lateral
            context += more_context
        x = tf.nn.relu(self.blends[0](_double_onto(at_stride[32], at_stride[16]) if 32 in at_stride else at_stride[16]))
        x = tf.nn.relu(x + self.blends[1](x))
        if self.upsample is None:
            return NeckOutput([x], context)
        return NeckOutput([tf.nn.relu(depth_to_space(self.upsample(x)) + self._cast(at_stride[8])), x], context)


class _Branch(Block):
    """What a map from beside the trunk adds to the lateral of its stride, and to the context map."""

    def __init__(self, config: DetectorConfig, spec: MapSpec) -> None:
        assert spec.branch is not None
        super().__init__(f"neck.{spec.branch.name}")
        self.stride, has_hidden = spec.stride, spec.branch.hidden
        inputs, deviation = (4 * config.neck_channels, None) if has_hidden else (spec.channels, 0)
        self.hidden = Conv(f"{self.name}.hidden", spec.channels, inputs) if has_hidden else None
        self.lateral = Conv(f"{self.name}.lateral", inputs, config.neck_channels, deviation=deviation)
        self.norm = GroupNorm(f"{self.name}.norm", config.neck_channels) if has_hidden else None
        self.context = Conv(f"{self.name}.context", inputs, config.head.context, deviation=deviation)

    def call(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self.hidden:
            x = tf.nn.relu(self.hidden(x))
        lateral = self.norm(self.lateral(x)) if self.norm else tf.cast(self.lateral(x), tf.float32)
        factor = CONTEXT_STRIDE // self.stride
        return lateral, self.context(tf.nn.avg_pool2d(x, factor, factor, "VALID") if factor > 1 else x)


class FeaturePyramid(Neck):
    """Lin et al. 2017. It gives one level more than `strides`: the coarsest, which only the RPN reads."""

    def __init__(self, config: DetectorConfig, specs: Specs) -> None:
        super().__init__(config, specs)
        self.strides, width = [spec.stride for spec in self.stages.values()], self.channels
        self.laterals = self._laterals(config.frozen_norms)
        self.blends = [Conv(f"neck.blend{s}", width, width, 3, norm=config.frozen_norms) for s in self.strides]

    def call(self, maps: Maps) -> NeckOutput:
        laterals = [conv(maps[name]) for name, conv in self.laterals.items()]
        sums = reversed(list(itertools.accumulate(reversed(laterals), _double_onto)))
        levels = [conv(x) for x, conv in zip(sums, self.blends, strict=True)]
        return NeckOutput([*levels, levels[-1][:, ::2, ::2]])


class NoNeck(Neck):
    """The trunk's map at the config's stride, as it is."""

    def __init__(self, config: DetectorConfig, specs: Specs) -> None:
        super().__init__(config, specs)
        self.reads = next(name for name, spec in self.stages.items() if spec.stride == config.stride)
        self.channels = specs[self.reads].channels

    def call(self, maps: Maps) -> NeckOutput:
        return NeckOutput([self._cast(maps[self.reads])])


NECKS = {"fused": FusedNeck, "context": ContextNeck, "fpn": FeaturePyramid, "none": NoNeck}
