"""Muon (Jordan et al. 2024) for the hidden layers' kernels, and AdamW for the rest."""

import torch
from torch import Tensor

_DECAY, _MOMENTUM, _SECOND_MOMENTUM = 0.1, 0.9, 0.99
_STEP_SIZE = 0.25  # the root mean square of an orthogonal step, which is about AdamW's
_NOISE = 4e-6  # of a step's energy: weaker directions are not raised to full length
_OUTPUT_LAYERS = ("objectness", "regression", "classifier", "iou")


def initial_moments(weight: Tensor) -> Tensor:
    return torch.zeros(2, *weight.shape)


@torch.no_grad()
def update(name: str, weight: Tensor, gradient: Tensor, moments: Tensor, rate: float, step: int) -> None:
    """In place, for one weight, so that threads can share the work."""
    first, second = moments
    first.lerp_(gradient, 1 - _MOMENTUM)
    if weight.ndim > 1 and name.split(".")[-2] not in _OUTPUT_LAYERS:
        change = _orthogonal(gradient.lerp(first, _MOMENTUM).flatten(0, -2)).reshape(weight.shape)
    else:
        second.lerp_(gradient**2, 1 - _SECOND_MOMENTUM)
        change = first / (1 - _MOMENTUM**step) / ((second / (1 - _SECOND_MOMENTUM**step)).sqrt() + 1e-8)
    weight.mul_(1 - rate * _DECAY * (weight.ndim > 1)).sub_(change, alpha=rate)


def _orthogonal(matrix: Tensor) -> Tensor:
    """From the eigenvectors of the smaller Gram matrix, which costs a CPU less than Newton and Schulz's iteration."""
    if len(matrix) < matrix.shape[1]:
        return _orthogonal(matrix.T).T
    values, vectors = torch.linalg.eigh(matrix.T @ matrix)
    scales = _STEP_SIZE * len(matrix) ** 0.5 * (values.relu() + _NOISE * values.sum() + 1e-30).rsqrt()
    return matrix @ (vectors * scales @ vectors.T)
