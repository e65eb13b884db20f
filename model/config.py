"""A detector's architecture and input rule, as plain data. Stored in every version, so fields are only ever added.

A field's default is what a version stored without it means. `model.presets` has what new models use.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import AliasChoices, Field

Shape = tuple[int, int]  # (height, width)
# How samples of more than 8 bits become 8: scaled by the "bits" in use, or stretched over the "range" in use.
Contrast = Literal["bits", "range"]

PAD_MULTIPLE = 32
SAME_OBJECT = 0.6  # the IoU from which boxes of two classes are taken to show one object
SECOND_GUESS = 0.1  # the lower one's score is squeezed under this. No recommended threshold is so low
MASK_SIDE = 28  # cells along each side of the grid over a box, on which its mask is given
MASK_PREFIX = "mask."  # of the names of the mask head's weights
# What the mask head reads, and with which layer.
MASK_MAPS = {"res2": "mask.lateral4", "res3": "mask.lateral8", "res4": "mask.lateral16"}


def round_up(value: float, multiple: int = PAD_MULTIPLE) -> int:
    return math.ceil(value / multiple) * multiple


@dataclass(frozen=True)
class Tiling:
    scale: float  # network pixels per image pixel in a tile
    overlap: int  # network pixels that neighbouring tiles share at least


@dataclass(frozen=True)
class InputSpec:
    """An image is scaled until one of its sides reaches its limit, then padded."""

    short_side: int = 384
    long_side: int = 512
    # "shapes" pads to one of a few fixed shapes, which batch well; "tight" to the next multiple of 32.
    padding: Literal["shapes", "tight"] = "shapes"
    tiling: Tiling | None = None
    # "torchvision" is bilinear without antialiasing, which is how its checkpoints have learnt to see.
    resampling: Literal["smooth", "torchvision"] = "smooth"
    contrast: Contrast = "bits"
    tiles_along: bool = True  # without a tiling of its own, a long picture still gets one row of tiles

    def __post_init__(self) -> None:
        if not PAD_MULTIPLE <= self.short_side <= self.long_side <= 8192:
            raise ValueError(f"input sides must be {PAD_MULTIPLE} to 8192, short before long")
        if self.tiling and not (self.tiling.scale > 0 and 0 <= self.tiling.overlap < self.short_side):
            raise ValueError("a tiling needs a positive scale, and an overlap smaller than a tile")

    def scale(self, width: float, height: float) -> float:
        return min(self.short_side / min(width, height), self.long_side / max(width, height))

    def with_long_side(self, long_side: int) -> "InputSpec":
        short_side = max(PAD_MULTIPLE, round(long_side * self.short_side / self.long_side))
        return replace(self, short_side=short_side, long_side=long_side)

    def padded(self, height: int, width: int) -> Shape:
        if self.padding == "tight":
            return round_up(height), round_up(width)
        return next(shape for shape in self.shapes if shape[0] >= height and shape[1] >= width)

    @property
    def shapes(self) -> list[Shape]:
        """The padded shapes of common photos, smallest first."""
        short, long = round_up(self.short_side), round_up(self.long_side)
        if self.padding == "tight":
            four_by_three = min(round_up(self.short_side * 4 / 3), long)
            wide = {(short, four_by_three)}
        else:
            wide = {(short, short), (short, long), (min(round_up(self.long_side * 9 / 16), short), long)}
        return _both_ways(wide)

    @property
    def compiled_shapes(self) -> list[Shape]:
        """A few shapes, smallest first, of which one holds any padded image."""
        short, long = round_up(self.short_side), round_up(self.long_side)
        return _both_ways({*self.shapes, (short, long)})


def _both_ways(shapes: set[Shape]) -> list[Shape]:
    return sorted(shapes | {(w, h) for h, w in shapes}, key=lambda shape: (shape[0] * shape[1], shape))


@dataclass(frozen=True)
class RpnConfig:
    anchor_sizes: tuple[tuple[float, ...], ...] = ((32, 64, 128, 256),)  # for each map, finest first
    anchor_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    depth: int = 1  # 3x3 convolutions
    candidates: int = 600  # anchors per map that enter NMS
    proposals: int = 100
    nms_iou: float = 0.7


@dataclass(frozen=True)
class HeadConfig:
    pool: Literal["max", "align"] = "align"
    pool_size: int = 7
    samples: int = 2  # along each side of a bin, for RoI align
    convolutions: int = 0
    widths: tuple[int, ...] = (512, 512)
    candidates: int = 500  # (proposal, class) pairs that enter NMS
    detections: int = 100
    nms_iou: float = 0.5
    # Lower the scores of boxes that NMS keeps, by their overlap with better ones. Formats 1 to 3 have the other name.
    soft_nms: Annotated[bool, Field(validation_alias=AliasChoices("soft_nms", "soften"))] = True
    vote: bool = False  # each detection's box is a weighted mean of the candidates that agree with it
    context: int = 0  # channels of the neck's context map, whose mean over each box the head reads too
    class_agnostic: bool = False  # one refined box for all classes
    passes: int = 1  # each later pass reads the boxes that the one before has refined
    iou_power: float = 0  # if not 0, the head predicts each box's IoU, and scores are multiplied by this power of it
    exclusive: bool = False  # one class for each object: a box under a better one of another class keeps little score
    verifier: bool = False  # scores fall for boxes that look more like everyday things than like their class
    probe: bool = False  # a linear probe on the frozen maps has a say in each box's class

    def __post_init__(self) -> None:
        if self.passes < 1 or (self.passes > 1 and not self.class_agnostic):
            raise ValueError("a head needs at least one pass, and class-agnostic boxes for more")


@dataclass(frozen=True)
class Dinov2Config:
    patch: int = 24  # network pixels that a patch covers. From 15 up, DINOv2 sees a smaller image than the trunk does
    layers: tuple[int, ...] = (8, 12)  # whose tokens the neck reads, from 1

    def __post_init__(self) -> None:
        if not (8 <= self.patch <= 64 and self.layers and set(self.layers) <= set(range(1, 13))):
            raise ValueError("DINOv2 needs a patch of 8 to 64 pixels, and layers from 1 to 12")


@dataclass(frozen=True)
class Backing:
    """The default model's heads find one of its classes too, beside newer heads that have learnt it from few photos."""

    theirs: int  # its number in the default model, from 0
    ours: int
    taught: tuple[float, float] = (0, 0)  # sides in network pixels, between which the newer heads alone answer


@dataclass(frozen=True)
class KeptHeads:
    """An earlier model's neck, RPN and box head, which read the same trunk."""

    classes: int  # how many that model had
    detects: tuple[int, ...]  # those of them that it still answers for, from 0
    dinov2: bool = False  # whether its neck reads DINOv2's map
    exclusive: bool = False  # as in its `HeadConfig`
    verifier: bool = False
    probe: bool = False
    is_default: bool = False  # they are the default model's
    backs: tuple[Backing, ...] = ()


def kept_prefix(number: int) -> str:
    """Of the names of their weights."""
    return f"kept{number}."


@dataclass(frozen=True)
class DetectorConfig:
    trunk: Literal["resnet18", "resnet50", "vgg16"] = "resnet50"
    encoder: bool = False  # DETR's, on the trunk's coarsest map
    dinov2: Dinov2Config | None = None  # beside the trunk
    # "fused" sums the trunk's maps into one. "context" does so at stride 16, derives stride 8 from that, and adds a
    # context map. "fpn" is a feature pyramid, and "none" uses one trunk map as it is.
    neck: Literal["fused", "context", "fpn", "none"] = "fused"
    stride: int = 16  # of the finest trunk map in use
    coarsest: int = 32  # the stride of the last one
    neck_channels: int = 128
    frozen_norms: bool = False  # batch norm after the pyramid's and the box head's convolutions
    input: InputSpec = InputSpec()
    rpn: RpnConfig = RpnConfig()
    head: HeadConfig = HeadConfig()
    kept: tuple[KeptHeads, ...] = ()
    rivals: tuple[tuple[int, tuple[int, ...]], ...] = ()  # an added class, and the older ones whose objects it leaves
    masks: bool = False  # it has a mask head

    def own_classes(self, classes: int) -> tuple[int, ...]:
        """Those that the newest heads answer for."""
        return tuple(sorted(set(range(classes)).difference(*(heads.detects for heads in self.kept))))

    def of_kept(self, heads: KeptHeads) -> "DetectorConfig":
        head = replace(self.head, exclusive=heads.exclusive, verifier=heads.verifier, probe=heads.probe)
        return replace(self, dinov2=self.dinov2 if heads.dinov2 else None, head=head, masks=False)
