"""The memory that decoding an image takes at its peak, told from its header."""

from PIL import ExifTags, Image, TiffImagePlugin

from model.imaging import colours, jpeg

RGB_BYTES = 4  # Pillow pads a pixel
# For each pixel, what a format's library holds beside Pillow's image and one copy of it.
_DECODER_BYTES = {"WEBP": 9, "AVIF": 7, "HEIF": 4, "BMP": 2, "PPM": 8}
_LINE_BYTES = 48  # for each row and column: pointers and line buffers, which are all that a very thin image costs
_PIECE_BYTES = 64 * colours.PIECE_PIXELS


def peak_bytes(image: Image.Image, data: bytes, is_upright_jpeg: bool) -> int:
    """An upper bound. The file's own bytes are not counted, but the decoders' copies of them are."""
    pixels = image.width * image.height
    one = pixels * RGB_BYTES
    total = _LINE_BYTES * (image.width + image.height)
    if image.mode != "RGB" or not data.startswith(jpeg.START):
        total += min(_PIECE_BYTES, 16 * one)
    if data.startswith(jpeg.START):
        # The coefficients are freed before a converted or rotated copy is made.
        copy = 0 if is_upright_jpeg and image.mode == "RGB" else one
        return total + one + max(copy, jpeg.coefficient_bytes(data) + 2 * len(data) * (not data.endswith(jpeg.END)))
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        total += _tiff_block_bytes(image)
    extra = _DECODER_BYTES.get(image.format or "", 0)
    if image.format in ("AVIF", "HEIF"):
        extra += RGB_BYTES * (image.has_transparency_data + _is_deep(image, data) + (image.info.get("chroma") == 444))
    return total + 2 * one + pixels * extra + 2 * len(data)


def _is_deep(image: Image.Image, data: bytes) -> bool:
    if image.format == "HEIF":
        return bool(image.info.get("bit_depth", 8) > 8)
    flags = data.find(b"av1C") + 6  # Pillow does not tell an AVIF's depth
    return bool(data[flags] & 0x40)


def _tiff_block_bytes(image: TiffImagePlugin.TiffImageFile) -> int:
    """libtiff unpacks a whole strip or tile at once, and a tile may be larger than its image."""
    tags, name = image.tag_v2, ExifTags.Base
    if image.info.get("compression") == "raw":
        return 0
    width, height = tags[name.ImageWidth], tags[name.ImageLength]
    rows = tags.get(name.TileLength) or min(tags.get(name.RowsPerStrip) or height, height)
    depth = max(tags.get(name.BitsPerSample, (1,))) * tags.get(name.SamplesPerPixel, 1)
    return int(rows * (tags.get(name.TileWidth) or width) * max(depth // 8, RGB_BYTES))
