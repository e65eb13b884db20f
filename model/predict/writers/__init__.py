"""One writer for each output format."""

from model.predict.writers.base import Writer
from model.predict.writers.coco import CocoWriter
from model.predict.writers.json_lines import JsonLinesWriter
from model.predict.writers.label_studio import LabelStudioWriter
from model.predict.writers.table import CsvWriter
from model.predict.writers.voc import VocWriter
from model.predict.writers.yolo import YoloWriter

WRITERS: dict[str, type[Writer]] = {
    "json": JsonLinesWriter,
    "csv": CsvWriter,
    "coco": CocoWriter,
    "yolo": YoloWriter,
    "voc": VocWriter,
    "label-studio": LabelStudioWriter,
}
