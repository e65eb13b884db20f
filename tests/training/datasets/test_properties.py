"""For every format: what is written is read back, and what is damaged gives a message."""

import json
import random
import re

import numpy as np
import pytest

from tests.support.datasets import CLASSES, HEIGHT, LABELS, WIDTH, labels_of
from tests.support.layouts import LAYOUTS
from training.datasets import formats
from training.datasets.export import export
from training.datasets.load import load
from training.datasets.records import DatasetError

ODD_VALUES = ["", "null", "[]", "{}", "[[1]]", '"x"', "-1", "1e308", "NaN", "true", "9" * 5000, "[" * 2000, '"\\ud800"']
TOKEN = re.compile(rb'"[^"\n]*"|\[[^\[\]]*\]|\{[^{}]*\}|[\w.]+')


def random_labels(seed):
    chance = random.Random(seed)

    def box():
        (x0, x1), (y0, y1) = (sorted(chance.sample(range(2 * side + 1), 2)) for side in (WIDTH, HEIGHT))
        return chance.choice(CLASSES), x0 / 2, y0 / 2, x1 / 2, y1 / 2

    names = [f"{split}/{split[0]}{number}" for split in ("train", "val") for number in range(chance.randint(1, 3))]
    return {name: [box() for _ in range(chance.randint(1, 5))] for name in names}


def damage(data, chance):
    start, token = chance.randrange(len(data)), chance.choice(list(TOKEN.finditer(data)))
    odd = data[: token.start()] + chance.choice(ODD_VALUES).encode() + data[token.end() :]
    overwritten = data[:start] + chance.randbytes(3) + data[start + 3 :]
    return chance.choice([odd, odd, odd, overwritten, data[:start], data[:start] + data[start + 9 :]])


def test_every_format_has_a_layout():
    assert {layout.split()[0] for layout in LAYOUTS} == set(formats.names())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_boxes_are_read_as_they_were_written(layout, tmp_path):
    for seed in range(4):
        labels = random_labels(f"{layout}{seed}")
        LAYOUTS[layout](tmp_path / str(seed), labels)
        box_format = "xywh" if "bbox" in layout else None  # a few boxes may fit both readings
        assert labels_of(load(tmp_path / str(seed), box_format=box_format)) == labels, seed


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_file_gives_a_message_or_sound_boxes(layout, tmp_path):
    LAYOUTS[layout](tmp_path)
    files = sorted(path for path in tmp_path.rglob("*.*") if path.suffix != ".jpg")
    chance, messages = random.Random(layout), 0
    for _ in range(30):
        path = chance.choice(files)
        whole = path.read_bytes()
        path.write_bytes(damage(whole, chance))
        try:
            dataset = load(tmp_path)
        except DatasetError:
            messages += 1
        else:
            messages += any(problem.kind not in ("box-format",) for problem in dataset.problems)
            boxes = np.concatenate([sample.boxes for samples in dataset.splits.values() for sample in samples])
            assert ((boxes[:, :2] >= 0) & (boxes[:, :2] <= boxes[:, 2:]) & (boxes[:, 2:] <= (WIDTH, HEIGHT))).all()
        path.write_bytes(whole)
    assert messages


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_is_read_as_the_dataset_was(layout, tmp_path):
    LAYOUTS[layout](tmp_path)
    dataset = load(tmp_path)
    export(dataset, dataset.root / "out.json")
    images = json.loads((dataset.root / "out.json").read_text())["images"]
    assert all((dataset.root / image["file_name"]).is_file() for image in images)
    assert labels_of(load(dataset.root / "out.json")) == LABELS
