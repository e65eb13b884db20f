"""With `--zone` and `--out`: a row of CSV for each stay of a track in a zone."""

import codecs
from collections.abc import Iterable, Sequence

from model.imaging.inputs import Input
from model.inference.prediction import Prediction
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job, Writer
from rcnn_serve.predict.writers.table import as_text, csv_text
from rcnn_serve.video.events import Visit
from rcnn_serve.video.frame import Moment
from rcnn_serve.video.tracked import TrackedPrediction

_COLUMNS = "source", "zone", "class", "track", "start", "end", "seconds", "outcome", "start_clock", "end_clock"


class VisitsWriter(Writer):
    entries = ("visits.csv",)

    def __init__(self, out: Destination | None, job: Job) -> None:
        assert out
        self._file = out.grow(self.entries[0], codecs.BOM_UTF8 + csv_text([_COLUMNS]).encode())
        self._staying: dict[str, Sequence[Visit]] = {}  # by video or camera

    def write(self, source: Input, prediction: Prediction) -> None:
        assert isinstance(source, Moment) and isinstance(prediction, TrackedPrediction)
        self._staying[source.sequence] = prediction.staying
        self._append(source.sequence, prediction.visits)
        if source.is_last:
            self._append(source.sequence, self._staying.pop(source.sequence))

    def close(self) -> None:
        while self._staying:
            self._append(*self._staying.popitem())

    def _append(self, sequence: str, visits: Iterable[Visit]) -> None:
        for each in visits:
            texts, times = map(as_text, (sequence, each.zone, each.label)), (each.start, each.end, each.seconds)
            clocks = (
                clock and clock.isoformat(timespec="milliseconds") for clock in (each.start_clock, each.end_clock)
            )
            row = *texts, each.track, *(round(time, 3) for time in times), each.outcome, *clocks
            self._file.append(csv_text([row]).encode(errors="backslashreplace"))
