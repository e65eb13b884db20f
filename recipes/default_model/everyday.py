"""What the regions of everyday photos look like to the frozen trunk: the verifier's negatives."""

from collections.abc import Sequence

import numpy as np

from model.network import verifier
from training.console import Bar
from training.inputs.cache import FeatureCache
from training.inputs.examples import Example
from training.methods.transfer.everyday import Everyday

PHOTOS = 400  # of each labelled source
_OBJECTS, _ANYWHERE = 8, 8  # boxes of each photo


def measure(examples: Sequence[Example], cache: FeatureCache) -> Everyday:
    """From labelled objects, and as many boxes of any size and place."""
    random, vectors = np.random.default_rng(0), []
    with Bar("Everyday regions", len(examples)) as bar:
        for example in examples:
            size = np.array(example.view.size[::-1])
            sides = size * np.exp(random.uniform(-3, 0, (_ANYWHERE, 1)) + random.uniform(-0.7, 0, (_ANYWHERE, 2)))
            corners = (size - sides) * random.random((_ANYWHERE, 2))
            objects = random.permutation(example.targets()[0])[:_OBJECTS]
            boxes = np.concatenate([objects, np.concatenate([corners, corners + sides], 1)], dtype=np.float32)
            maps = {name: coded.values()[None] for name, coded in cache.get(example, [verifier.READS]).items()}
            vectors.append(verifier.describe(maps, boxes[None])[0].numpy())
            bar.advance()
    return Everyday.of(np.concatenate(vectors))
