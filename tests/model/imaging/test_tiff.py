"""TIFF layouts. How their samples become 8 bits is in `test_contrast`."""

import io
import itertools
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from model.imaging import images, pages
from model.imaging.inputs import Input
from tests.support.deep import GREY, SCENE, between, error, png_of, seen, tiff_of
from tests.support.pictures import as_stored, encode

RANGES = {"u1": (0, 255), "u2": (0, 4095), "i2": (-500, 900), "u4": (0, 1e6), "f2": (0, 1), "f4": (0, 1), "f8": (5, 9)}
BYTES, DEEP = between(0, 255, "u1", SCENE), between(0, 4095, "u2", SCENE)


def retagged(data, **values):
    with tifffile.TiffFile(file := io.BytesIO(data)) as tiff:
        for name, value in values.items():
            tiff.pages.first.tags[name].overwrite(value)
    return file.getvalue()


def packed_by_libtiff(samples, compression, predictor=1):
    """RGB, which Pillow compresses as one row of grey for each of its rows."""
    height, width, _ = samples.shape
    if predictor == 3:  # as in Adobe's Technical Note 3
        planes = (
            samples.astype(samples.dtype.newbyteorder(">")).view("u1").reshape(height, width * 3, -1).swapaxes(1, 2)
        )
        rows = np.diff(planes.reshape(height, -1, 3), axis=1, prepend=np.uint8(0))
    else:
        rows = np.diff(samples, axis=1, prepend=samples.dtype.type(0)) if predictor == 2 else samples
    grey = Image.fromarray(rows.reshape(height, -1).view("u1"))
    with tifffile.TiffFile(io.BytesIO(data := encode(grey, "TIFF", compression=compression, strip_size=1))) as tiff:
        page = tiff.pages.first
        strips = [
            data[start : start + count] for start, count in zip(page.dataoffsets, page.databytecounts, strict=True)
        ]
    options = {"shape": samples.shape, "dtype": f"i{samples.itemsize}", "compression": "zlib", "predictor": 2}
    data = tiff_of(iter(strips), rowsperstrip=1, **options)
    kind = 3 if samples.dtype.kind == "f" else 1
    return retagged(data, Compression=page.compression, Predictor=predictor, SampleFormat=(kind,) * 3)


@pytest.mark.parametrize("dtype", RANGES)
@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
def test_three_bands_are_read_in_every_arrangement(dtype, photometric):
    samples = between(*RANGES[dtype], dtype, SCENE)
    cuts, forms = [{"rowsperstrip": 7}, {"tile": (32, 32)}], [{}, {"byteorder": ">", "bigtiff": True}]
    for planar, cut, form, compression in itertools.product([1, 2], cuts, forms, [None, "zlib"]):
        stored = np.moveaxis(samples, 2, 0) if planar == 2 else samples
        options = {"planarconfig": planar, "compression": compression, **cut, **form}
        options["predictor"] = bool(compression) and samples.dtype.kind != "f"
        assert error(tiff_of(stored, photometric=photometric, **options), SCENE) < 1, options


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits", "tiff_adobe_deflate", "zstd", "lzma"])
@pytest.mark.parametrize(("dtype", "predictor"), [("u2", 1), ("u2", 2), ("f4", 1), ("f4", 3), ("f8", 3)])
def test_every_compression_and_predictor(compression, dtype, predictor):
    assert error(packed_by_libtiff(between(*RANGES[dtype], dtype, SCENE), compression, predictor), SCENE) < 1


def test_the_float_predictor_as_libtiff_writes_it():
    image = Image.fromarray(between(273, 310, "f4"))
    assert error(encode(image, "TIFF", compression="tiff_lzw", tiffinfo={317: 3}), GREY) < 1


def test_jpeg_bands_that_are_tagged_as_grey():
    data = encode(Image.fromarray(BYTES), "TIFF", compression="jpeg", quality=95, strip_size=4000)
    assert error(retagged(data, PhotometricInterpretation=1), SCENE) < 4


def test_strips_are_joined_into_several_runs():
    scene = np.tile(SCENE, (11, 5, 1))
    assert error(tiff_of(between(0, 1, "f4", scene), rowsperstrip=5, compression="zlib"), scene) < 1


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_min_is_white(dtype):
    assert error(tiff_of(between(*RANGES[dtype], dtype), photometric="miniswhite"), 1 - GREY) < 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(orientation):
    stored = np.asarray(as_stored(Image.fromarray(BYTES), orientation)[0]) * np.uint16(257)
    decoded = images.decode(tiff_of(stored, extratags=[(274, "H", 1, orientation)]))
    assert (decoded.width, decoded.height, np.asarray(decoded.pixels).tolist()) == (80, 48, BYTES.tolist())


@pytest.mark.parametrize("samples", [BYTES, DEEP], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
@pytest.mark.parametrize("more", [1, 5])
def test_of_more_bands_the_first_three_are_read_and_that_is_said(samples, photometric, more):
    extras = [0] * (more if photometric == "rgb" else more + 2)
    bands = np.dstack([samples, *[samples[..., 0] // 2] * more])
    data = tiff_of(bands, photometric=photometric, planarconfig=1, extrasamples=extras)
    assert error(data, SCENE) < 1
    assert images.decode(data).note == f"has {3 + more} bands, of which bands 1, 2, 3 are read as red, green and blue."


@pytest.mark.parametrize("role", ["colorinterp", "description"])
def test_the_bands_that_gdal_calls_colour_come_first(role, tmp_path):
    names = enumerate(["Coastal", "Blue", "Green", "Red"])
    items = "".join(f'<Item name="{role.upper()}" sample="{n}" role="{role}">{name}</Item>' for n, name in names)
    bands = np.moveaxis(np.dstack([DEEP[..., 0] * 9, DEEP[..., ::-1]]), 2, 0)
    data = tiff_of(
        bands, photometric=1, planarconfig=2, extratags=[(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    )
    (tmp_path / "a.tif").write_bytes(data)
    assert error(data, SCENE) < 1
    assert "bands 4, 3, 2 are" in pages.band_note(str(tmp_path / "a.tif"))


def test_of_two_bands_the_first_is_grey():
    data = tiff_of(DEEP[..., :2], photometric=1, extrasamples=[0])
    assert error(data, GREY) < 1
    assert images.decode(data).note == "has 2 bands, of which the first is read as grey."


@pytest.mark.parametrize(("dtype", "opaque"), [("u2", 65_535), ("u2", 255), ("i2", 32_767), ("f4", 1), ("f4", 255)])
@pytest.mark.parametrize("scene", [GREY, SCENE], ids=["grey", "colour"])
def test_what_is_transparent_is_white_and_outside_the_range(dtype, opaque, scene):
    samples = np.dstack([between(1000, 2000, dtype, scene), np.full(GREY.shape, opaque, dtype)])
    expected = scene.copy()
    samples[10:30], expected[10:30] = 700, 1
    samples[10:30, :, -1] = 0
    data = tiff_of(samples, photometric=2 if scene is SCENE else 1, extrasamples=[2])
    assert error(data, expected) < 1
    assert not images.decode(data).note


def test_premultiplied_alpha():
    data = tiff_of(np.float32([[[0.5, 0, 0, 0.5], [1, 1, 1, 1], [0, 0, 0, 1]]]), photometric=2, extrasamples=[1])
    assert seen(data)[0, 0].tolist() == [255, 127, 127]


def test_a_tile_that_is_not_stored_is_no_data():
    samples, expected = between(800, 900, "i2"), GREY.copy()
    tiles = [
        None if (x, y) == (16, 0) else samples[y : y + 16, x : x + 16] for y in (0, 16, 32) for x in range(0, 80, 16)
    ]
    expected[:16, 16:32] = 0
    data = tiff_of(
        iter(tiles), shape=(48, 80), dtype="i2", tile=(16, 16), compression="zlib", extratags=[(42113, "s", 0, "999")]
    )
    assert error(data, expected) < 2


def test_pages_are_the_pictures_without_thumbnails_overviews_and_masks(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", bigtiff=True) as file:
        file.write(BYTES[::8, ::8], subfiletype=1)
        file.write(SCENE.astype("f4"), photometric="rgb")
        file.write(SCENE[::2, ::2].astype("f4"), photometric="rgb", subfiletype=1)
        file.write(GREY > 0, photometric="mask", subfiletype=4)
        file.write(between(0, 255, "u1"))
    first, last = Input.of(path, "").pages()
    assert (first.page, last.page) == (1, 4)
    assert error(path.read_bytes(), SCENE) < 1
    assert np.abs(np.asarray(last.open().pixels)[..., 0] - 255 * GREY).max() < 1


STACK = np.arange(10, 110, 10, dtype="u1").repeat(48 * 80).reshape(10, 48, 80)
PALETTE = np.tile(np.arange(256, dtype="u2") * 257, (3, 1))


def saved_by_pillow(mode, **options):
    first, *others = (Image.fromarray(page).convert(mode) for page in STACK)
    return encode(first, "TIFF", save_all=True, append_images=others, **options)


STACKS = {
    "tifffile": tiff_of(STACK),
    "big-endian BigTIFF": tiff_of(STACK, bigtiff=True, byteorder=">", compression="zlib"),
    "tifffile, one directory": tiff_of(STACK, truncate=True),
    "ImageJ": tiff_of(STACK, imagej=True),
    "ImageJ, one directory": tiff_of(STACK, imagej=True, truncate=True),
    "ImageJ, one directory and a palette": tiff_of(STACK, imagej=True, truncate=True, colormap=PALETTE),
    "Pillow": saved_by_pillow("RGB"),
    "libtiff": saved_by_pillow("P", compression="tiff_lzw"),
}


def levels_of_pages(data):
    return (page.open().pixels.getpixel((79, 47))[0] for page in Input.of(data, "stack").pages())


@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_gives_every_page(kind):
    assert list(levels_of_pages(STACKS[kind])) == STACK[:, 0, 0].tolist()


@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_that_is_cut_anywhere_never_passes_as_whole(kind):
    data = STACKS[kind]
    for end in np.linspace(20, len(data) - 400, 23, dtype=int):
        with pytest.raises(images.ImageError, match="truncated"):
            list(levels_of_pages(data[:end]))


def test_a_page_is_read_without_those_before_it():
    _, second, *_, last = Input.of(data := STACKS["Pillow"], "stack").pages()
    start = second.content.place.directory
    wiped = last.content._replace(data=data[:start] + bytes(200) + data[start + 200 :])
    assert Input("stack", wiped).open().pixels.getpixel((0, 0)) == (100, 100, 100)


def test_pages_that_form_a_circle_are_given_once():
    data = bytearray(STACKS["tifffile"])
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        struct.pack_into("<I", data, file.pages.next_page_offset, file.pages[3].offset)
    assert list(levels_of_pages(data)) == STACK[:, 0, 0].tolist()


@pytest.mark.parametrize("rule", ["range", "bits"])
@pytest.mark.parametrize("samples", [BYTES, DEEP], ids=["8 bits", "12 bits"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_fourth_band_that_is_nowhere_opaque_is_no_alpha(samples, share, rule):
    bands = np.dstack([samples, (samples[..., 1] * share).astype(samples.dtype)])
    assert error(tiff_of(bands), SCENE, rule=rule) < 1
    assert error(png_of(bands) if samples is DEEP else encode(Image.fromarray(bands), "PNG"), SCENE, rule=rule) < 1


def test_a_version_of_the_older_rule_sees_what_it_learnt_from():
    planes = tiff_of(np.moveaxis(BYTES, 2, 0), photometric=1, planarconfig=2, compression="zlib")
    assert error(planes, GREY, rule="bits") < 1
    assert seen(tiff_of(np.int8([[-1, 5]])), rule="bits")[0, :, 0].tolist() == [255, 5]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (tiff_of(GREY.astype("c8")), "64-bit COMPLEXIEEEFP"),
        (retagged(tiff_of(DEEP), BitsPerSample=(10, 10, 10)), "3 x 10-bit UINT, RGB"),
        (retagged(tiff_of(DEEP), Compression=34887), "LERC"),
        (retagged(tiff_of(BYTES), Compression=50001), "WEBP"),
        (retagged(tiff_of(BYTES), Compression=12345), "compression 12345"),
        (retagged(tiff_of(DEEP[..., 0]), PhotometricInterpretation=32803), "CFA"),
        (tiff_of(np.zeros((4, 8, 8), "u2"), photometric="separated", planarconfig=2), "SEPARATED.*in planes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_layout_is_refused_by_its_name(data, name):
    with pytest.raises(images.UnsupportedImageError, match=name):
        images.decode(data)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (16, 16)}, {"rowsperstrip": 5}], ids=str)
def test_a_truncated_file_is_called_so(options):
    data = tiff_of(DEEP, **options)
    for end in (*range(4, 400, 9), len(data) // 2, len(data) - 30):
        with pytest.raises(images.ImageError, match="truncated"):
            images.decode(data[:end])


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImageWidth": 20_000, "ImageLength": 20_000}, "400 megapixels"),
        ({"TileWidth": 60_000, "TileLength": 60_000}, "strips or tiles"),
        ({"ImageWidth": 9_000, "ImageLength": 9_000}, "strips or tiles"),
    ],
)
def test_too_much_work_is_refused_from_the_header(tags, cause):
    with pytest.raises(images.ImageTooLargeError, match=cause):
        images.EncodedImage(retagged(tiff_of(DEEP, tile=(16, 16)), **tags))


def test_a_strip_is_not_unpacked_past_its_size():
    strip = zlib.compress(struct.pack("<H", 65_535) * 2_000_000)
    data = tiff_of(iter([strip]), shape=(64, 64), dtype="u2", compression="zlib")
    tracemalloc.start()
    levels, peak = seen(data), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (levels.min(), peak < 2_000_000) == (255, True)
