"""What the regions of everyday photos look like in the frozen maps: the verifier's negatives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from model.network import verifier
from model.presets import DEFAULT
from training.console import Bar
from training.inputs.cache import FeatureCache
from training.inputs.examples import Example
from training.methods.transfer import DINOV2
from training.methods.transfer.everyday import Everyday

PHOTOS = 400  # of each labelled source
# A model's verifier reads `res5` if it has that map, and otherwise DINOv2's.
CONFIGS = DEFAULT, replace(DEFAULT, encoder=False, coarsest=16, dinov2=DINOV2)
_OBJECTS, _ANYWHERE = 8, 8  # boxes of each photo


def measure(examples: Sequence[Example], cache: FeatureCache) -> dict[str, np.ndarray]:
    """From labelled objects, and as many boxes of any size and place."""
    random, vectors, name = np.random.default_rng(0), [], verifier.reads(cache.specs)
    with Bar("Everyday regions", len(examples)) as bar:
        for example in examples:
            size = np.array(example.view.size[::-1])
            sides = size * np.exp(random.uniform(-3, 0, (_ANYWHERE, 1)) + random.uniform(-0.7, 0, (_ANYWHERE, 2)))
            corners = (size - sides) * random.random((_ANYWHERE, 2))
            objects = random.permutation(example.targets()[0])[:_OBJECTS]
            boxes = np.concatenate([objects, np.concatenate([corners, corners + sides], 1)], dtype=np.float32)
            level = cache.get(example, [name])[name].values()
            vectors.append(verifier.describe(level[None], cache.specs[name].stride, boxes[None])[0].numpy())
            bar.advance()
    return Everyday.of(np.concatenate(vectors)).tensors(name)
