"""Fitting the probe: a ridge regression for each map and part of a box, weighted by how it does on unseen photos."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

COVERED = "probe.covered"

_LEAST_PHOTOS = 3  # that show a class, for the probe to cover it
_FOLDS = 5
_RIDGE = 0.05  # against vectors of about length one
_BOLDNESS = 2  # the head has seen the same boxes, and is surer of them than it should be
_CAUTION = 0.01  # keeps the weights finite where every box is told right


class _Ridge(NamedTuple):
    kernel: np.ndarray  # [C, K]
    bias: np.ndarray  # [K]
    unseen: np.ndarray  # [N, K]: each box's outputs from a fit without its fold


def fit(
    vectors: Sequence[Sequence[np.ndarray]],
    classes: np.ndarray,
    photos: np.ndarray,
    count: int,
    exempt: Collection[int],
) -> dict[str, np.ndarray]:
    """The probe's weights for `count` classes, from N labelled boxes. `vectors` are [N, C], by map and then by part."""
    covered = np.array([len(set(photos[classes == index])) >= _LEAST_PHOTOS for index in range(count)])
    covered[list(exempt)] = False
    covered &= covered.sum() > 1
    kernels = [np.zeros((len(own[0].T), len(own), count), np.float32) for own in vectors]
    biases = [np.zeros((len(own), count), np.float32) for own in vectors]
    if (rows := covered[classes]).any():
        wanted = (classes[rows, None] == np.flatnonzero(covered)).astype(np.float32)
        folds = np.unique(photos[rows], return_inverse=True)[1] % _FOLDS
        ridges = {
            (level, part): _ridge(each[rows], wanted, folds)
            for level, own in enumerate(vectors)
            for part, each in enumerate(own)
        }
        prior = np.log(wanted.mean(0))
        opinions = [np.broadcast_to(prior, wanted.shape), *(ridge.unseen for ridge in ridges.values())]
        of_prior, *weights = _BOLDNESS * _stack(np.stack(opinions, -1), wanted)
        for ((level, part), ridge), weight in zip(ridges.items(), weights, strict=True):
            kernels[level][:, part, covered], biases[level][part, covered] = weight * ridge.kernel, weight * ridge.bias
        biases[0][0, covered] += of_prior * prior
    state = {COVERED: covered.astype(np.float32)}
    for level, (kernel, bias) in enumerate(zip(kernels, biases, strict=True)):
        state[f"probe.map{level}.classifier.kernel"] = kernel.reshape(1, 1, len(kernel), -1)
        state[f"probe.map{level}.classifier.bias"] = bias.ravel()
    return state


def _ridge(vectors: np.ndarray, wanted: np.ndarray, folds: np.ndarray) -> _Ridge:
    mean, deviation = vectors.mean(0), vectors.std(0)
    scale = (deviation + 0.3 * deviation.mean() + 1e-6) * len(mean) ** 0.5  # a channel that is nearly still stays so
    inputs, outputs = (vectors - mean) / scale, wanted - wanted.mean(0)
    basis = np.linalg.qr(inputs.T)[0] if len(inputs) < len(mean) else None  # few boxes span few directions
    inputs = inputs if basis is None else inputs @ basis
    gram, moments = (inputs.T @ inputs).astype(np.float64) + _RIDGE * np.eye(inputs.shape[1]), inputs.T @ outputs
    unseen = np.zeros_like(outputs)
    for fold in range(_FOLDS):
        held, theirs = inputs[folds == fold], outputs[folds == fold]
        unseen[folds == fold] = held @ linalg.solve(gram - held.T @ held, moments - held.T @ theirs)
    kernel = linalg.solve(gram, moments)
    kernel = (kernel if basis is None else basis @ kernel) / scale[:, None]
    return _Ridge(kernel, -mean @ kernel, unseen)


def _stack(opinions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Weights [S], none negative, with which the opinions [N, K, S] add up to the best logits (Wolpert 1992)."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(opinions @ weights, 1)
        slope = np.einsum("nk,nks->s", np.exp(logs) - wanted, opinions)
        return _CAUTION / 2 * weights @ weights - (logs * wanted).sum(), _CAUTION * weights + slope

    count = opinions.shape[-1]
    return np.asarray(optimize.minimize(loss, np.ones(count), jac=True, bounds=[(0, None)] * count).x)
