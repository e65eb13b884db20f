"""Running a version at another size than it was trained at, or on tiles."""

import numbers
from dataclasses import replace

from model.config import Tiling
from model.errors import UserError
from model.store.manifest import Manifest

SMALLEST, LARGEST = 64, 2048  # the encoder's memory grows with the fourth power of the side


def checked_size(image_size: int) -> int:
    if not isinstance(image_size, numbers.Integral) or not SMALLEST <= int(image_size) <= LARGEST:
        raise UserError(
            f"The image size is the long side, from {SMALLEST} to {LARGEST} pixels, and cannot be {image_size!r}. "
            "For more detail than that, use tiles."
        )
    return int(image_size)


def resized(manifest: Manifest, image_size: int | None = None, tile: bool | None = None) -> Manifest:
    """The version as it is to be run. None leaves a choice as it was trained.

    A version's own tiles grow with the size, and show the same parts. New tiles show the image's pixels unscaled.
    """
    own = manifest.config.input
    spec = replace(own, tiling=None, tiles_along=own.tiles_along if tile is None else tile)
    if image_size is not None and image_size != own.long_side:
        spec = spec.with_long_side(checked_size(image_size))
    if own.tiling and tile is not False:
        growth = spec.long_side / own.long_side
        spec = replace(spec, tiling=Tiling(own.tiling.scale * growth, int(own.tiling.overlap * growth)))
    elif tile:
        spec = replace(spec, tiling=Tiling(1.0, spec.short_side // 3))
    if spec == own:
        return manifest
    return manifest.model_copy(update={"config": replace(manifest.config, input=spec), "input_shapes": spec.shapes})
