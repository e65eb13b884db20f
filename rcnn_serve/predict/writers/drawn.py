"""`--draw` and `--blur`: each image and video again, with its boxes or without its objects."""

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from PIL import Image

from model.imaging.inputs import Input
from model.imaging.saving import encoded
from model.inference.prediction import Prediction
from model.outputs.own_files import DRAWN
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job, Writer
from rcnn_serve.video.frame import Frame

if TYPE_CHECKING:
    from rcnn_serve.video.encoding import VideoFile


class DrawnWriter(Writer):
    entries = (DRAWN,)
    quality = 90

    def __init__(self, out: Destination | None, job: Job) -> None:
        assert out
        self._out, self._are_cameras = out, job.has_clock
        self._videos: dict[str, VideoFile] = {}  # those that are open, by sequence
        self._open = ExitStack()

    def picture(self, source: Input, prediction: Prediction) -> Image.Image:
        return prediction.draw()

    def write(self, source: Input, prediction: Prediction) -> None:
        image, (folder,) = self.picture(source, prediction), self.entries
        if not isinstance(source, Frame):
            suffix, content = encoded(image, self.quality)
            self._out.save(f"{folder}/{self._out.image_stem(source)}{suffix}", content)
            return
        if source.number == 0 and not self._are_cameras:  # files follow each other, while cameras take turns
            self.close()
        if source.sequence not in self._videos:
            from rcnn_serve.video.encoding import VideoFile

            path = self._open.enter_context(self._out.writing(f"{folder}/{self._out.stem(source.sequence)}.mp4"))
            self._videos[source.sequence] = self._open.enter_context(closing(VideoFile(path, image.size, source.rate)))
        self._videos[source.sequence].write(image, source.time)

    def close(self) -> None:
        self._videos.clear()
        self._open.close()


class BlurredWriter(DrawnWriter):
    """Its sources have been blurred already."""

    entries = ("blurred",)
    quality = 95

    def picture(self, source: Input, prediction: Prediction) -> Image.Image:
        return source.open().pixels
