"""CSV: a row for each box, and one without a box for an image that has none."""

import codecs
import csv
import io
from collections.abc import Iterable, Sequence

from model.imaging.inputs import Input
from model.imaging.outlines import ROTATED_COLUMNS
from model.inference.prediction import Prediction
from model.outputs.unreviewed import TABLE_COLUMNS
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.writers.base import Job, PrintingWriter


class CsvWriter(PrintingWriter):
    entries = ("predictions.csv",)
    head = codecs.BOM_UTF8  # without it, Excel reads the system's code page

    def __init__(self, out: Destination | None, job: Job) -> None:
        super().__init__(out, job)
        self._of_line = ["clock"] if job.has_clock else []
        self._of_box = ["track"] if job.has_tracks else []
        self._of_mask = ["area", *ROTATED_COLUMNS] if job.has_masks else []
        self.emit(csv_text([[*TABLE_COLUMNS, *self._of_box, *self._of_line, *self._of_mask]]))

    def write(self, source: Input, prediction: Prediction) -> None:
        line, rows = prediction.to_dict(), []
        image = as_text(prediction.name), prediction.width, prediction.height
        moment = line.get("frame", source.page), line.get("time")
        for found in line["detections"] or [{}]:
            box = (as_text(found["label"]), found["score"], *found["box"].values()) if found else ("",) * 6
            mask = (found["area"], *found["rotated_box"].values()) if "mask" in found else ("",) * len(self._of_mask)
            rows.append((*image, *box, *moment, *map(found.get, self._of_box), *map(line.get, self._of_line), *mask))
        self.emit(csv_text(rows))


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell
