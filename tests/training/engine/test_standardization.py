from dataclasses import replace

import numpy as np

from model.config import Dinov2Config
from model.network.backbone import map_specs
from model.network.necks import ContextNeck
from tests.support import tiny
from training.engine.standardization import Standardization


def test_unfolded_weights_give_the_same_from_standardised_maps_and_fold_back():
    config, random = replace(tiny.CASCADE, encoder=True, dinov2=Dinov2Config(layers=(1,))), np.random.default_rng(0)
    channels = {"res3": 4, "res4": 5, "res5": 6, "encoder": 7, "dinov2": 8}
    specs = {name: spec._replace(channels=channels[name]) for name, spec in map_specs(config).items()}
    neck, shapes = (
        ContextNeck(config, specs),
        {n: (1, 96 // s.stride, 128 // s.stride, s.channels) for n, s in specs.items()},
    )
    maps = {name: np.float32(random.normal(3, np.linspace(1, 4, shape[3]), shape)) for name, shape in shapes.items()}
    state = {weight.name: np.float32(random.normal(0, 0.1, weight.shape)) for weight in neck.weights}
    rule = Standardization.measure(neck.readers(specs), [{name: x[0] for name, x in maps.items()}])

    def run(weights, inputs):
        neck.load(weights)
        levels, context = neck(inputs)
        return [*levels, context]

    assert all(abs(np.mean(x)) < 1e-4 and 0.5 < np.std(x) < 1 for x in rule(maps).values())
    for ours, theirs in zip(run(rule.unfold(state), rule(maps)), run(state, maps), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    for name, value in rule.fold(rule.unfold(state)).items():
        np.testing.assert_allclose(value, state[name], atol=1e-4)
