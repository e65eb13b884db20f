from pathlib import Path

from tests.support.samples import grid, sample
from training.datasets.records import Dataset
from training.options import Options, run_parser


def choices(*flags):
    return Options.of(vars(run_parser().parse_args(list(map(str, flags))))).model


def dataset(side=150, photos=30, classes=("helmet", "couch"), step=None):
    boxes = grid(2, side, side + 5 if step is None else step, 2)
    return Dataset(
        Path(), "voc", list(classes), {"train": [sample(boxes, [0, 1], name=str(n)) for n in range(photos)]}, []
    )
