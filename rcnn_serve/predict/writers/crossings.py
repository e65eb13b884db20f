"""With `--line` and `--out`: a row of CSV for each crossing."""

import codecs

from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job, Writer
from rcnn_serve.predict.writers.table import as_text, csv_text
from rcnn_serve.video.frame import Moment
from rcnn_serve.video.tracked import TrackedPrediction

_COLUMNS = "source", "line", "direction", "class", "track", "frame", "time", "clock"


class CrossingsWriter(Writer):
    entries = ("crossings.csv",)

    def __init__(self, out: Destination | None, job: Job) -> None:
        assert out
        self._file = out.grow(self.entries[0], codecs.BOM_UTF8 + csv_text([_COLUMNS]).encode())

    def write(self, source: Input, prediction: Prediction) -> None:
        assert isinstance(source, Moment) and isinstance(prediction, TrackedPrediction)
        for line, direction, label, track, frame, time, clock in prediction.crossings:
            texts = map(as_text, (source.sequence, line, direction, label))
            row = *texts, track, frame, round(time, 3), clock and clock.isoformat(timespec="milliseconds")
            self._file.append(csv_text([row]).encode(errors="backslashreplace"))
