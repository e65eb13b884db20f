"""Fitting the verifier: each class against what everyday photos look like in a frozen map.

A linear discriminant needs only the mean and the covariance of its negatives (Hariharan et al. 2012). Those ship with
the default model, so a run on a few photos learns what its objects are not, from no photos of anything else.
"""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

_DIRECTIONS = 256
_LEAST_PHOTOS = 3
_SHRINKAGE = 1.0  # added to each variance, in those that are left beside the main directions
# A box's distance from the everyday mean towards a class counts in everyday deviations.
_FAR = 8.0  # a box beyond this always passes
_MARGIN = 0.5  # between the boundary and the class's least typical boxes
_OUTLIERS, _ZOOMED_OUTLIERS = 0.002, 0.08  # the shares of its boxes that are less typical still
_ENOUGH_PHOTOS = 25  # fewer show less of how a class varies, so both of those give way
_STEEPNESS = 2.0
_ALWAYS = 20.0  # a logit


class Everyday(NamedTuple):
    """Of the vectors that `verifier.describe` gives for boxes in everyday photos."""

    mean: np.ndarray  # [C]
    directions: np.ndarray  # [C, D], in which they vary most
    variances: np.ndarray  # [D + 1]: in each of those, then the mean of all the others

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Everyday":
        variances, directions = np.linalg.eigh(np.cov(vectors.T))
        main = min(_DIRECTIONS, len(variances) // 2)
        return cls(vectors.mean(0), directions[:, -main:], np.append(variances[-main:], variances[:-main].mean()))

    @classmethod
    def read(cls, path: Path, name: str) -> "Everyday":
        """Those of the map of that name."""
        stored = safetensors.numpy.load_file(path)
        return cls(*(stored[f"{name}/{part}"].astype(np.float32) for part in cls._fields))

    def tensors(self, name: str) -> dict[str, np.ndarray]:
        """What the file holds for that map."""
        parts = zip(self._fields, self, (np.float32, np.float16, np.float32), strict=True)
        return {f"{name}/{part}": np.ascontiguousarray(value, kind) for part, value, kind in parts}

    def towards(self, centres: np.ndarray) -> np.ndarray:
        """For each of the centres [N, C], the discriminant along which everyday vectors have a deviation of 1."""
        main, rest = self.variances[:-1], self.variances[-1]
        along = (centres - self.mean) @ self.directions
        aside = (centres - self.mean - along @ self.directions.T) / (rest + _SHRINKAGE * rest)
        along = along / (main + _SHRINKAGE * rest)
        deviation = np.sqrt(along**2 @ main + rest * (aside**2).sum(1))
        return np.asarray((along @ self.directions.T + aside) / deviation[:, None])


def fit(
    everyday: Everyday,
    vectors: np.ndarray,
    classes: np.ndarray,
    photos: np.ndarray,
    count: int,
    exempt: Collection[int],
    zoomed: np.ndarray,
) -> dict[str, np.ndarray]:
    """The verifier's weights for `count` classes, from labelled boxes: their vectors [N, C], classes and photos [N].

    The boundary stays below the class's own boxes, each judged without its photo. So a class that looks like everyday
    things is held back little or not at all. Nor are those that are `exempt`, or that too few photos show.
    It gives up a few of the boxes that are `zoomed` [N]: the least typical are scraps and specks, like anything else.
    """
    kernel, bias = np.zeros((len(everyday.mean), count), np.float32), np.full(count, _ALWAYS, np.float32)
    for index in set(classes.tolist()).difference(exempt):
        own, (_, photo) = vectors[classes == index], np.unique(photos[classes == index], return_inverse=True)
        centres = np.stack([own[photo == n].mean(0) for n in range(photo.max() + 1)])
        if len(centres) < _LEAST_PHOTOS:
            continue
        without = everyday.towards((centres.sum(0) - centres) / (len(centres) - 1))
        distances = ((own - everyday.mean) * without[photo]).sum(1)
        sureness = min(len(centres) / _ENOUGH_PHOTOS, 1) ** 0.5
        is_zoomed = zoomed[classes == index]
        groups = (distances[~is_zoomed], _OUTLIERS), (distances[is_zoomed], _ZOOMED_OUTLIERS)
        least = min(np.quantile(group, share) for group, share in groups if len(group))
        boundary = min(_FAR * sureness, least - _MARGIN / sureness)
        kernel[:, index] = _STEEPNESS * everyday.towards(centres.mean(0, keepdims=True))[0]
        bias[index] = -everyday.mean @ kernel[:, index] - _STEEPNESS * boundary
    return {"verifier.classifier.kernel": kernel, "verifier.classifier.bias": bias}
