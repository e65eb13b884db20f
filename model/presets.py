"""Named detector configs, and the pretrained trunk that each starts from."""

from dataclasses import dataclass, replace

from model.config import DetectorConfig, HeadConfig, InputSpec, RpnConfig


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str
    sha256: str
    prefix: str = ""  # of the trunk's tensors in the file
    filename: str = "model.safetensors"


@dataclass(frozen=True)
class Preset:
    config: DetectorConfig
    trunk: HubFile | None  # None: the whole detector comes from a converted checkpoint


DETR_TRUNK = HubFile(
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    prefix="model.backbone.conv_encoder.model.",
)
_RESNET18 = HubFile(
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
)
_VGG16 = HubFile(
    "timm/vgg16.tv_in1k",
    "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
)

_INPUT = InputSpec(contrast="range")

DEFAULT = DetectorConfig(
    input=_INPUT,
    encoder=True,
    neck="context",
    stride=8,
    rpn=RpnConfig(anchor_sizes=((14, 26, 48), (88, 164, 304)), candidates=300),
    head=HeadConfig(
        samples=1, candidates=300, nms_iou=0.7, vote=True, context=256, class_agnostic=True, passes=2, iou_power=1
    ),
)
_PAPER = DetectorConfig(
    trunk="vgg16",
    neck="none",
    input=InputSpec(600, 1000, "tight", contrast="range"),
    rpn=RpnConfig(anchor_sizes=((128, 256, 512),), candidates=6000, proposals=300),
    head=HeadConfig(pool="max", widths=(4096, 4096), candidates=2000, nms_iou=0.3, soft_nms=False),
)
_FPN = DetectorConfig(
    neck="fpn",
    stride=4,
    neck_channels=256,
    input=InputSpec(800, 1333, "tight", resampling="torchvision", contrast="range"),
    rpn=RpnConfig(anchor_sizes=((32,), (64,), (128,), (256,), (512,)), candidates=1000, proposals=1000),
    head=HeadConfig(widths=(1024, 1024), candidates=2000, soft_nms=False),
)
_FPN_V2 = replace(
    _FPN, frozen_norms=True, rpn=replace(_FPN.rpn, depth=2), head=replace(_FPN.head, convolutions=4, widths=(1024,))
)

PRESETS = {
    "default": Preset(DEFAULT, DETR_TRUNK),
    "fast": Preset(DetectorConfig(trunk="resnet18", input=_INPUT), _RESNET18),
    "paper": Preset(_PAPER, _VGG16),
    "resnet50-fpn": Preset(_FPN, None),
    "resnet50-fpn-v2": Preset(_FPN_V2, None),
}
