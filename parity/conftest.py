"""Comparisons with torchvision, which is called as a reference. Each test prints what it measured."""

import pytest
import torchvision  # noqa: F401  (before TensorFlow: loaded after it, PyTorch's own LLVM can crash)

from model import presets, pretrained, runtime

runtime.prepare()


@pytest.fixture(scope="session")
def trunk():
    """A trained ResNet-50, so that activations have realistic sizes."""
    return pretrained.read_safetensors(pretrained.fetch(presets.DETR_TRUNK), presets.DETR_TRUNK.prefix)
