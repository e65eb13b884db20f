"""Calling torchvision's detectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from model.imaging import images
from model.imaging.detections import Detections
from training.datasets.records import Dataset, Sample


def _as_input(model: Any, photo: Image.Image) -> Any:
    return torch.tensor(np.array(photo), device=next(model.parameters()).device).permute(2, 0, 1) / 255


def predict(model: Any, photo: Image.Image) -> Detections:
    with torch.inference_mode():
        (found,) = model([_as_input(model, photo)])
    return Detections(found["boxes"].cpu().numpy(), found["scores"].cpu().numpy(), found["labels"].cpu().numpy() - 1)


def train_step(model: Any, optimizer: Any, dataset: Dataset, samples: Sequence[Sample]) -> None:
    inputs = [_as_input(model, images.decode((dataset.root / sample.name).read_bytes()).pixels) for sample in samples]
    device = inputs[0].device
    targets = [
        {"boxes": torch.tensor(s.boxes, device=device), "labels": torch.tensor(s.classes + 1, device=device).long()}
        for s in samples
    ]
    optimizer.zero_grad()
    torch.stack(list(model(inputs, targets).values())).sum().backward()
    optimizer.step()
