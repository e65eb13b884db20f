"""`--crops`: each box's pixels, or with masks the object's alone, in a folder for its class."""

from model.imaging.inputs import Input
from model.imaging.saving import encoded
from model.inference.prediction import Prediction
from model.outputs.own_files import CROPS
from rcnn_serve.predict.destination import Destination, safe_name, unique_name
from rcnn_serve.predict.writers.base import Job, Writer


class CropsWriter(Writer):
    entries = (CROPS,)

    def __init__(self, out: Destination | None, job: Job) -> None:
        assert out
        self._out, taken = out, set[str]()
        self._folders = [unique_name(safe_name(name), taken) for name in job.classes]

    def write(self, source: Input, prediction: Prediction) -> None:
        for position, crop in enumerate(prediction.crops()):
            which = position if prediction.tracks is None else f"track{prediction.tracks[position]}"
            suffix, content = encoded(crop, 95, lossless=crop.mode == "RGBA")
            folder = self._folders[prediction.class_ids[position]]
            self._out.save(f"{CROPS}/{folder}/{self._out.image_stem(source)}_{which}{suffix}", content)
