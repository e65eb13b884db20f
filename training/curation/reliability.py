"""How often a dataset's labels bear out a model that has not seen them, by how sure the model is (Platt 1999)."""

from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special


class Reliability(NamedTuple):
    slope: float = 1
    shift: float = 0

    @classmethod
    def fit(cls, logits: np.ndarray, agreed: np.ndarray) -> Self:
        """From the model's log odds [N] for what it claims, and whether the labels agree. Few claims change little."""

        def loss(weights: np.ndarray) -> float:
            scaled = weights[0] * logits + weights[1]
            return float((np.logaddexp(0, scaled) - agreed * scaled).sum() + np.square(weights - cls()).sum() / 2)

        # A surer claim is never the weaker one.
        return cls(*optimize.minimize(loss, np.array(cls(), float), bounds=[(0.1, None), (None, None)]).x.tolist())

    def __call__(self, logit: float) -> float:
        return float(special.expit(self.slope * logit + self.shift))
