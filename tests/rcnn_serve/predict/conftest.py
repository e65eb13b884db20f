import json
from dataclasses import replace
from typing import NamedTuple

import pytest

from model.inference.loading import load
from rcnn_serve.predict.__main__ import parse, predict


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(spotter, tmp_path, monkeypatch, capsys):
    """`predict` with the spotter, in this process and in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        return Outcome(predict(parse(["--model", *map(str, [spotter, *words])])), *capsys.readouterr())

    return run


@pytest.fixture
def batches(monkeypatch):
    """The number of images in each of the command's calls of the model."""
    sizes = []

    def counting(*arguments, **options):
        loaded = load(*arguments, **options)
        return replace(
            loaded, backend=lambda pixels, shapes: sizes.append(len(pixels)) or loaded.backend(pixels, shapes)
        )

    monkeypatch.setattr("rcnn_serve.predict.__main__.load", counting)
    return sizes
