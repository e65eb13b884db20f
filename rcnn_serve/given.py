"""What a program hands over as one image."""

from pathlib import Path

from model.imaging import pages
from model.imaging.images import ImageError
from model.imaging.inputs import ImageLike, Input
from rcnn_serve.video import addresses


def as_input(image: ImageLike, name: str) -> Input:
    """Refuses what one result could not stand for. `name` is for an image that has no path."""
    addresses.refuse_as_image(image)
    given = Input.of(image, name)
    file = str(given.content) if isinstance(given.content, Path) else given.content
    if isinstance(file, str | bytes) and (count := len(pages.of_tiff(file))) > 1:
        raise ImageError(
            f"{given.name} has {count} pages. Pass its path alone to `Predictor.stream`, or one page as a PIL image."
        )
    if isinstance(file, str | bytes) and pages.is_animated(file):
        raise ImageError(
            f"{given.name} is an animation. Pass `Image.open(file)` for its first frame, "
            "or `ImageSequence.Iterator(Image.open(file))` to `Predictor.stream` for all."
        )
    return given
