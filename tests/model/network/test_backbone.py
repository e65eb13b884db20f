from dataclasses import replace

import pytest
import tensorflow as tf

from model.config import Dinov2Config
from model.network import backbone
from model.network.backbone import Backbone
from model.network.blocks import Conv
from model.network.detector import Detector
from model.network.maps import Branch, MapSpec, Source
from model.network.necks import ContextNeck
from tests.support import tiny

IMAGES, SIZES = tf.zeros([1, 64, 96, 3], tf.uint8), tf.constant([[64, 96]])


class Edges(Source):
    def __init__(self, config):
        super().__init__(config)
        self.conv = Conv("edges.conv", 3, 5, 3, 16)

    @staticmethod
    def specs(config):
        return {"edges": MapSpec(5, 16, branch=Branch("edges", hidden=False))}

    def call(self, pixels, image_sizes, earlier):
        return {"edges": self.conv(pixels)}


@pytest.mark.parametrize(
    ("config", "names"),
    [
        (replace(tiny.CASCADE, encoder=True, dinov2=Dinov2Config(layers=(1,))), "res3 res4 res5 encoder dinov2"),
        (replace(tiny.CASCADE, coarsest=16, dinov2=Dinov2Config(layers=(1,))), "res3 res4 dinov2"),
        (replace(tiny.CONFIG, trunk="vgg16", neck="none"), "conv5"),
    ],
)
def test_each_map_is_as_its_spec_says(config, names):
    network = Backbone(config)
    shapes = {name: tuple(level.shape) for name, level in network(IMAGES, SIZES).items()}
    assert list(shapes) == names.split()
    assert shapes == {name: (1, 64 // s.stride, 96 // s.stride, s.channels) for name, s in network.specs.items()}


def test_a_new_source_reaches_the_neck_the_probe_and_the_cache_by_being_listed(monkeypatch):
    monkeypatch.setattr(backbone, "SOURCES", [*backbone.SOURCES, Edges])
    detector = Detector(replace(tiny.CASCADE, head=replace(tiny.CASCADE.head, probe=True)), 2)
    shapes, specs = detector.weight_shapes(), detector.backbone.specs
    assert detector(IMAGES, SIZES)["count"][0] > 0
    assert shapes["probe.map1.classifier.kernel"] == (1, 1, 5, 4)
    assert [shapes[f"{layer}.kernel"][2] for layer in ContextNeck.readers(specs)["edges"]] == [5, 5]
    before = detector.backbone.digests()
    detector.load({"edges.conv.bias": detector.state()["edges.conv.bias"] + 1}, partial=True)
    assert [name for name, digest in detector.backbone.digests().items() if digest != before[name]] == ["edges"]
