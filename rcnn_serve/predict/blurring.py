"""`--blur`: each picture is blurred before any writer sees it, so that none of them can show what it hid."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from model.imaging import blurring
from model.imaging.detections import Detections, pairwise_iou
from model.imaging.images import NO_MEMORY, ImageError
from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from rcnn_serve.video.frame import Frame

_HOLD_SECONDS = 0.5  # a model misses an object in a frame now and then, and one frame is enough to know a face
_SAME = 0.3  # the IoU from which a box is taken to be an earlier one's object


class _Recent:
    """The objects of one video's last frames."""

    def __init__(self) -> None:
        self._boxes, self._times = np.zeros((0, 4)), np.zeros(0)

    def missed(self, boxes: np.ndarray, time: float) -> Detections:
        """Those that are not among a new frame's boxes, where they were last seen."""
        gone = (time - self._times <= _HOLD_SECONDS) & (pairwise_iou(self._boxes, boxes) < _SAME).all(1)
        held = self._boxes[gone]
        self._boxes, self._times = np.vstack([held, boxes]), np.r_[self._times[gone], np.full(len(boxes), time)]
        return Detections(held, np.ones(len(held)), np.zeros(len(held), int))


def blurred(
    found: Iterable[tuple[Input, Prediction | ImageError]], keeps_masks: bool
) -> Iterator[tuple[Input, Prediction | ImageError]]:
    videos: dict[str, _Recent] = {}

    def one(source: Input, result: Prediction) -> tuple[Input, Prediction]:
        hidden = result._to_hide()
        if isinstance(source, Frame):
            boxes = np.vstack([each.boxes for each in hidden])
            hidden.append(videos.setdefault(source.sequence, _Recent()).missed(boxes, source.time))
            if source.is_last:
                del videos[source.sequence]
        source = replace(source, content=blurring.blurred(source.open().pixels, *hidden))
        return source, replace(result, _input=source, _grids=result.detections.masks if keeps_masks else None)

    for source, result in found:
        try:
            outcome = (source, result) if isinstance(result, ImageError) else one(source, result)
        except (ImageError, MemoryError) as error:  # it reads the image again, at its full size
            outcome = source, ImageError(f"{source.title} {error if isinstance(error, ImageError) else NO_MEMORY}")
        yield outcome
