import numpy as np
import pytest

from model.config import DetectorConfig, Dinov2Config
from model.network.dinov2 import WEIGHTS, WIDTH, Dinov2
from tests.support.hub import fetched

# From `Dinov2Model` of transformers 5.27.1, with its last norm applied to the hidden states 6 and 12:
# a patch's row and column -> the channels 0, 100 and 383 of each.
REFERENCE = {
    (0, 0): [[-0.1815, 1.9211, -4.5252], [-1.1666, -3.3055, 0.6302]],
    (2, 5): [[1.8161, -0.6310, -12.6688], [-1.9471, -2.0890, -0.4622]],
    (4, 6): [[0.6032, -0.2714, -17.1111], [-1.0899, -2.9317, -2.4194]],
}


def test_the_tokens_equal_the_references():
    fetched(WEIGHTS)
    network = Dinov2(DetectorConfig(dinov2=Dinov2Config(layers=(6, 12))))
    network.load(network.pretrained())
    y, x = np.mgrid[:70, :98]
    pixels = np.stack([np.sin(x / 5 + y / 9), np.cos(x / 3 - y / 7), np.sin(x * y / 200)], -1).astype(np.float32)
    tokens = network.tokens(np.stack([pixels, -pixels]), rows=5, columns=7).numpy()[0].reshape(5, 7, 2, WIDTH)
    for place, expected in REFERENCE.items():
        np.testing.assert_allclose(tokens[place][:, [0, 100, 383]], expected, atol=2e-3)


def test_layers_that_it_lacks_are_refused():
    with pytest.raises(ValueError, match="layers from 1 to 12"):
        Dinov2Config(layers=(6, 13))
