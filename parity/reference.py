import torch
from torchvision.models import detection

BUILDERS = {
    "resnet50-fpn": detection.fasterrcnn_resnet50_fpn,
    "resnet50-fpn-v2": detection.fasterrcnn_resnet50_fpn_v2,
}


def build(preset, trunk, classes, **options):
    """torchvision's model on a trained trunk, with batch norms that are frozen and not the identity."""
    torch.manual_seed(0)
    model = BUILDERS[preset](weights=None, weights_backbone=None, num_classes=classes + 1, **options)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.requires_grad_(False)
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(1, 3)
    model.backbone.body.load_state_dict({name: torch.tensor(value) for name, value in trunk.items()}, strict=False)
    return model


def train_mode(model, frozen_stages):
    model.train()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.eval()
    for name in frozen_stages:
        model.backbone.body[name].requires_grad_(False)
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def as_input(pixels):
    return torch.tensor(pixels).permute(2, 0, 1) / 255
