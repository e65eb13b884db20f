import io

from PIL import Image, ImageDraw

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
RED_BOX = (20, 10, 60, 40)


def picture(size=(128, 96), **patches):
    """Grey, with a patch for each keyword such as red=(xmin, ymin, xmax, ymax). By default, one at RED_BOX."""
    image = Image.new("RGB", size, (128, 128, 128))
    for name, (xmin, ymin, xmax, ymax) in (patches or {"red": RED_BOX}).items():
        ImageDraw.Draw(image).rectangle((xmin, ymin, xmax - 1, ymax - 1), COLOURS[name])
    return image


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def as_stored(upright, orientation):
    """The pixels that a camera would store with this EXIF orientation, and the EXIF block."""
    turn = Image.Transpose
    undo = {2: turn.FLIP_LEFT_RIGHT, 3: turn.ROTATE_180, 4: turn.FLIP_TOP_BOTTOM, 5: turn.TRANSPOSE}
    undo |= {6: turn.ROTATE_90, 7: turn.TRANSVERSE, 8: turn.ROTATE_270}
    exif = Image.Exif()
    exif[0x0112] = orientation
    return upright.transpose(undo[orientation]) if orientation > 1 else upright, exif


PNG = encode(picture())
