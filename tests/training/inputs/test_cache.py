from dataclasses import replace

import numpy as np
import pytest

from model.network.backbone import map_specs
from tests.support import tiny
from tests.support.pictures import PNG
from tests.support.samples import sample
from training.inputs.cache import CodedMap, FeatureCache
from training.inputs.examples import all_views

MAP = np.random.default_rng(0).normal(size=(6, 8, 5)).astype(np.float32) * np.float32([1, 100, 1e-3, 0, 1])
EXAMPLE = all_views(sample([], size=(128, 96), name="a.png"), tiny.CONFIG.input)[0]


@pytest.fixture
def cache(tmp_path):
    """weight -> a cache whose `calls` are the sizes of its extractions."""
    (tmp_path / "a.png").write_bytes(PNG)

    def make(weight=1.0, contrast="bits"):
        calls, spec, specs = [], replace(tiny.CONFIG.input, contrast=contrast), map_specs(tiny.CONFIG)

        def extract(pixels, sizes):
            calls.extend(sizes)
            return dict.fromkeys(specs, MAP[None])

        made = FeatureCache(tmp_path / "cache", tmp_path, spec, specs, {n: f"{n}-{weight}" for n in specs}, extract)
        made.calls = calls
        return made

    return make


def test_eight_bits_keep_each_channel_to_half_a_step_of_its_own_range():
    error = np.abs(CodedMap.of(MAP).values() - MAP).max((0, 1))
    assert (error <= np.ptp(MAP, (0, 1)) / 509).all()


def test_a_view_is_computed_once_for_each_trunk_mirroring_and_turn(cache):
    examples = [EXAMPLE, replace(EXAMPLE, flip=True), replace(EXAMPLE, turns=1)]
    sizes = [(96, 128), (96, 128), (128, 96)]
    first, again, other = cache(), cache(), cache(weight=2.0)
    for each in (first, again, other):
        each.fill(examples, lambda: None)
        np.testing.assert_array_equal(each.get(EXAMPLE)["res5"].codes, CodedMap.of(MAP).codes)
    assert (first.calls, again.calls, other.calls) == (sizes, [], sizes)


def test_and_for_each_rule_for_deep_images(cache):
    cache().get(EXAMPLE)
    assert [len(cache(contrast=rule).missing([EXAMPLE])) for rule in ("bits", "range")] == [0, 1]


def test_a_file_that_was_cut_short_is_computed_again(cache, tmp_path):
    used = cache()
    used.get(EXAMPLE)
    path = next(tmp_path.rglob("res4-*/*/*.zst"))
    path.write_bytes(path.read_bytes()[:-9])
    np.testing.assert_array_equal(used.get(EXAMPLE)["res4"].codes, CodedMap.of(MAP).codes)
    assert len(used.calls) == 2
