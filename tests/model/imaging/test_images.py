import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from model.imaging import images
from tests.support.pictures import PNG, as_stored, encode, picture

UPRIGHT = picture(red=(0, 0, 40, 30), blue=(90, 0, 128, 20))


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
    assert distance(encode(Image.new("RGBA", (4, 4), (255, 0, 0, 0))), Image.new("RGB", (4, 4), "white")) == 0


@pytest.mark.parametrize("bits", [7, 10, 12, 16])
@pytest.mark.parametrize(("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")])
def test_deep_grey_is_scaled_by_the_bits_in_use(bits, kind, dtype):
    ramp = np.linspace(0, 1, 128)[None]
    data = encode(Image.fromarray((ramp * (2**bits - 1)).round().astype(dtype)), kind)
    assert distance(data, Image.fromarray(np.uint8(ramp * 255))) < 1


def test_twelve_bit_colour_in_sixteen_is_not_black():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">BHHH", 0, 4095, 2056, 0)
    data = PNG[:8] + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(row)) + chunk(b"IEND", b"")
    assert images.decode(data).pixels.getpixel((0, 0)) == (255, 128, 0)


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
