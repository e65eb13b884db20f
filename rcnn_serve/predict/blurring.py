"""`--blur`: each picture is blurred before any writer sees it, so that none of them can show what it hid."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from model.imaging import blurring
from model.imaging.images import NO_MEMORY, ImageError
from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from rcnn_serve.video.tracked import TrackedPrediction


def blurred(
    found: Iterable[tuple[Input, Prediction | ImageError]], keeps_masks: bool
) -> Iterator[tuple[Input, Prediction | ImageError]]:
    for source, result in found:
        try:
            outcome = (source, result) if isinstance(result, ImageError) else _blurred(source, result, keeps_masks)
        except (ImageError, MemoryError) as error:  # it reads the image again, at its full size
            outcome = source, ImageError(f"{source.title} {error if isinstance(error, ImageError) else NO_MEMORY}")
        yield outcome


def _blurred(source: Input, result: Prediction, keeps_masks: bool) -> tuple[Input, Prediction]:
    untracked = [result.untracked] if isinstance(result, TrackedPrediction) and result.untracked else []
    source = replace(source, content=blurring.blurred(source.open().pixels, result.detections, *untracked))
    return source, replace(result, _input=source, _grids=result.detections.masks if keeps_masks else None)
