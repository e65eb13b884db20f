"""A version at another size than its own, and on tiles."""

import pytest

from model.config import DetectorConfig, InputSpec, Tiling
from model.errors import UserError
from model.imaging import views
from model.inference.sizes import resized
from model.store.manifest import verify


@pytest.fixture
def plain(spotter):
    return verify(spotter)


@pytest.fixture
def tiled(plain):
    return plain.model_copy(update={"config": DetectorConfig(input=InputSpec(384, 512, tiling=Tiling(0.5, 100)))})


def test_the_sides_keep_their_ratio_and_the_shapes_follow(plain):
    larger = resized(plain, 400)
    assert larger.config.input == InputSpec(300, 400)
    assert max(larger.input_shapes) == (416, 320)
    assert resized(plain) == resized(plain, 128) == plain


def test_a_versions_own_tiles_show_the_same_parts_at_every_size(tiled):
    own, larger = (views.plan(resized(tiled, size).config.input, 3000, 2000) for size in (None, 1024))
    assert [view.crop for view in larger] == [view.crop for view in own]
    assert (own[1].size, larger[1].size) == ((384, 512), (768, 1024))
    assert resized(tiled, tile=False).config.input.tiling is None


def test_no_tile_also_turns_off_the_row_of_tiles_along_a_long_picture(plain, tiled):
    assert len(views.plan(plain.config.input, 3840, 300)) > 1
    for version in (plain, tiled):
        assert len(views.plan(resized(version, tile=False).config.input, 3840, 300)) == 1


def test_new_tiles_show_the_pixels_unscaled(plain):
    _, first, *others = views.plan(resized(plain, tile=True).config.input, 320, 96)
    assert (first.crop, first.size) == ((0, 0, 128, 96), (96, 128))
    assert [view.crop[0] for view in others] == [96, 192]


@pytest.mark.parametrize("size", [64, 65, 333, 2048])
def test_every_size_in_the_range_holds_every_image(plain, tiled, size):
    for spec in (resized(each, size, True).config.input for each in (plain, tiled)):
        for sides in ((1, 900), (900, 1), (700, 700), (640, 360)):
            assert all(view.shape in spec.shapes for view in views.plan(spec, *sides))


@pytest.mark.parametrize("size", [0, -512, 63, 2049, 512.5, "512"])
def test_another_size_is_refused_with_the_range(plain, size):
    with pytest.raises(UserError, match="from 64 to 2048"):
        resized(plain, size)
