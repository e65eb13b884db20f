import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from model.imaging import images
from tests.support.deep import chunk, tiff_of
from tests.support.pictures import PNG, as_stored, encode, picture
from tests.support.waiting import ROOT

UPRIGHT = picture(red=(0, 0, 40, 30), blue=(90, 0, 128, 20))
NOISY = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))
JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"optimize": True, "subsampling": 0}]


def distance(data, expected=UPRIGHT):
    decoded = images.decode(data)
    assert (decoded.pixels.mode, decoded.width, decoded.height) == ("RGB", *expected.size)
    return np.abs(np.asarray(decoded.pixels, float) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM"])
def test_a_format_decodes_and_its_truncated_file_is_refused(kind):
    data = encode(UPRIGHT, kind)
    assert distance(data) < 3
    with pytest.raises(images.ImageError, match="truncated"):
        images.decode(data[: len(data) * 3 // 4])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_comes_out_upright(orientation, kind):
    stored, exif = as_stored(UPRIGHT, orientation)
    assert distance(encode(stored, kind, exif=exif)) < 3


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("L", "JPEG"), ("P", "PNG")])
def test_colour_modes(mode, kind):
    converted = UPRIGHT.convert(mode)
    assert distance(encode(converted, kind), converted) < 3


def test_colours_under_alpha_stay_hidden():
    (image := Image.new("RGBA", (4, 4), (255, 0, 0, 0))).putpixel((3, 3), (255, 255, 255, 255))
    assert distance(encode(image), Image.new("RGB", (4, 4), "white")) == 0


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
def test_an_animation_gives_its_first_frame(kind):
    assert distance(encode(UPRIGHT, kind, save_all=True, append_images=[Image.new("RGB", UPRIGHT.size)])) < 3


def test_a_large_jpeg_is_decoded_small_but_keeps_its_size():
    stored, exif = as_stored(picture((1600, 1200)), 6)
    decoded = images.decode(encode(stored, "JPEG", exif=exif), lambda width, height: 0.2)
    assert (decoded.width, decoded.height, decoded.pixels.size) == (1600, 1200, (400, 300))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"%PDF-1.7\n", "a PDF"),
        (encode(UPRIGHT, "EPS"), "PostScript"),
        (encode(UPRIGHT, "PCX"), "not an image in a supported format"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic\0\0\1\0meta", "truncated"),
    ],
    ids=["empty", "pdf", "eps", "pcx", "heic"],
)
def test_a_refusal_says_what_the_file_is(data, cause):
    with pytest.raises(images.ImageError, match=cause):
        images.decode(data)


def test_too_many_pixels_are_refused_from_the_header():
    with pytest.raises(images.ImageTooLargeError, match="400 megapixels"):
        images.EncodedImage(b"P5 20000 20000 255 ")


@pytest.mark.parametrize("place", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    "metadata",
    [
        chunk(b"iCCP", b"sRGB\0\0" + zlib.compress(b"profile"))[:-4] + b"oops",
        chunk(b"tEXt", b"Title\0text")[:-4] + b"oops",
        chunk(b"eXIf", b"MM")[:-4] + b"oops",
        chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(3 << 20))),
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(bytes(3 << 20))),
        chunk(b"iCCP", b"sRGB\0\0" + zlib.compress(bytes(3 << 20))),
        chunk(b"pHYs", b"short"),
    ],
    ids=["iCCP checksum", "tEXt checksum", "eXIf checksum", "large zTXt", "large XMP", "large iCCP", "short pHYs"],
)
def test_a_pngs_bad_metadata_costs_nothing(metadata, place):
    stored, exif = as_stored(UPRIGHT, 6)
    data = encode(stored, exif=exif) if b"eXIf" not in metadata else encode(UPRIGHT)
    assert distance(data[:place] + metadata + data[place:]) == 0


def test_a_png_is_turned_by_its_xmp_and_keeps_its_transparent_colour():
    xmp = chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b'<x tiff:Orientation="6"/>'))
    (image := Image.new("RGB", (4, 2), "red")).putpixel((0, 0), (255, 255, 255))
    data = encode(image, transparency=(255, 0, 0))
    assert distance(data[:33] + xmp + data[33:], Image.new("RGB", (2, 4), "white")) == 0


@pytest.mark.parametrize(
    "damage",
    [b"\xff\xe0\0\7JFIF\0", b"\xff\xe2\0\x0eICC_PROFILE\0", b"\xff\0" + bytes(99_000)],
    ids=["JFIF", "ICC", "stray bytes"],
)
def test_a_jpegs_bad_metadata_costs_nothing(damage):
    stored, exif = as_stored(UPRIGHT, 6)
    data = encode(stored, "JPEG", exif=exif)
    assert distance(data[:2] + damage + data[2:]) < 3


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
def test_a_jpeg_may_lack_its_end_marker_but_none_of_its_pixels(options):
    data = encode(NOISY, "JPEG", **options)
    for lost in (1, 2):
        assert distance(data[:-lost], images.decode(data).pixels) == 0
    markers = [at for at in range(2, len(data) - 2) if data[at] == 0xFF and data[at + 1]]
    for end in {*markers, *(at + 2 for at in markers), *range(3, len(data) - 8, 41), len(data) - 8}:
        with pytest.raises(images.ImageError, match="truncated"):
            images.decode(data[:end])


def test_a_cmyk_jpeg_with_stray_bytes_may_lack_its_end_marker_too():
    data = encode(NOISY.convert("CMYK"), "JPEG")
    assert distance(data[:2] + b"\xff\0stray" + data[2:-2], images.decode(data).pixels) == 0


def test_a_jpeg_whose_second_half_is_zeros_is_refused():
    data = encode(NOISY, "JPEG", progressive=True)
    with pytest.raises(images.ImageError, match="truncated"):
        images.decode(data[:-200] + bytes(2000))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\xff\xd8\xff\0" + bytes(1 << 20), "header is incomplete"),
        (b"\xff\xd8" + b"\xff\xfe\0\2" * 50_000, "segments"),
        (PNG[:33] + chunk(b"IDAT", b"") * 200_000, "chunks"),
        (b"P5 #" + b"x" * 50_000, "does not end"),
    ],
    ids=["zeros", "segments", "chunks", "comment"],
)
def test_an_endless_header_is_given_up(data, cause):
    with pytest.raises(images.ImageError, match=cause):
        images.EncodedImage(data)


MEASURE = """
import ctypes, re, sys
from pathlib import Path
from model.imaging import images

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

ctypes.CDLL(None).mallopt(-3, 1 << 16)  # freed memory goes back at once, and cannot hide the next image's needs
for path in sys.argv[1:]:
    image = images.EncodedImage(Path(path).read_bytes())
    image.decode()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    image.decode()
    print(Path(path).name, status("VmHWM") - before, image.peak_bytes())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_decode_takes_more_memory_than_its_header_promised(tmp_path):
    plain = picture((1600, 1200))
    turned = as_stored(plain, 6)[1]
    header = struct.pack(">IIBBBBB", 1600, 1200, 16, 2, 0, 0, 0)
    files = {
        "jpeg": encode(plain, "JPEG"),
        "unended": encode(plain, "JPEG", progressive=True)[:-2],
        "turned": encode(plain, "JPEG", exif=turned),
        "progressive": encode(plain, "JPEG", progressive=True, subsampling=0),
        "cmyk": encode(plain.convert("CMYK"), "JPEG", exif=turned),
        "alpha": encode(plain.convert("RGBA"), exif=turned, compress_level=1),
        "deep-grey": encode(Image.new("I;16", plain.size, 999), compress_level=1),
        "deep-colour": PNG[:8] + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(bytes(9601 * 1200), 1)),
        "thin": encode(Image.new("L", (1, 500_000)), compress_level=1),
        "float": encode(plain.convert("F"), "TIFF", compression="tiff_lzw", strip_size=1 << 30),
        "bands": tiff_of(np.ones((1200, 1600, 5), "f4"), photometric=1, planarconfig=1, compression="zlib"),
        "one-strip": tiff_of(np.ones((1200, 1600, 3), "u2"), compression="zlib", predictor=2, rowsperstrip=1200),
        "planes": tiff_of(
            np.ones((4, 1200, 1600), "u2"),
            photometric=2,
            planarconfig=2,
            tile=(256, 256),
            compression="zlib",
            extratags=[(274, "H", 1, 6)],
        ),
        "webp": encode(plain, "WEBP", method=0, exif=turned),
        "lossless": encode(plain.convert("RGBA"), "WEBP", lossless=True, method=0, quality=0),
        "avif": encode(plain, "AVIF", speed=10, subsampling="4:4:4"),
        "gif": encode(plain.convert("L"), "GIF", transparency=0),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    output = subprocess.check_output([sys.executable, "-c", MEASURE, *tmp_path.iterdir()], cwd=ROOT, text=True)
    shares = {
        name: int(used) / (int(promised) + (1 << 20)) for name, used, promised in map(str.split, output.splitlines())
    }
    assert shares.keys() == files.keys()
    assert {name: share for name, share in shares.items() if not 0.3 < share <= 1} == {}
