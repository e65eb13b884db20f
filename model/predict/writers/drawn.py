"""`--draw`: each image and video again, with its boxes."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from model.predict.destination import Destination
from model.predict.frame import Frame
from model.predict.sources import OUTPUT_MARKER
from model.predict.writers.base import Writer
from model.predict.writers.dataset import JPEG_SIDE

if TYPE_CHECKING:
    from model.predict.video import VideoFile


class DrawnWriter(Writer):
    entries = ("drawn",)

    def __init__(self, out: Destination | None, classes: Sequence[str]) -> None:
        assert out
        self._out, self._folder = out, out.folder / "drawn"
        self._video: VideoFile | None = None
        self._folder.mkdir()
        (self._folder / OUTPUT_MARKER).write_text(json.dumps({"format": 1, "command": "predict"}))

    def write(self, source: Input, prediction: Prediction) -> None:
        image, stem = prediction.draw(), self._out.stem(source.name)
        if not isinstance(source, Frame):
            image.save(self._folder / f"{stem}{'.png' if max(image.size) > JPEG_SIDE else '.jpg'}", quality=90)
            return
        if self._video is None or source.number == 0:
            from model.predict.video import VideoFile

            self.close()
            self._video = VideoFile(self._folder / f"{stem}.mp4", image.size, source.rate)
        self._video.write(image, source.time)

    def close(self) -> None:
        video, self._video = self._video, None
        if video:
            video.close()
