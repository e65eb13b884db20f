"""The commands and the Python examples in the release's own docs run on today's code, as they are written there."""

import re
import shlex
import shutil

import av
import pytest

from checks.compat.conftest import commands, examples
from tests.support.pictures import picture
from tests.support.waiting import ROOT
from training.options import run_parser

# They do not end, or need a camera. test_service.py and `make check-cameras` run their like.
NOT_RUN = re.compile(r"^serve |rtsp://")
STAND_INS = {
    "--exclude old": "--exclude val",
    "store add DIR": "store add model-store/3",
    "optimize 3   #": "optimize 1 #",  # without data, only a version that has no int8 gains
    "store compare 2 3": "store pin 2\nrcnn-serve store compare 2 3",  # as the text above it says
}


def documented(page):
    """For each block of code, its commands."""
    text = page.read_text()
    for placeholder, value in STAND_INS.items():
        text = text.replace(placeholder, value)
    for block in text.split("```")[1::2]:
        lines = [line for line in re.findall("^ *rcnn-serve (.+)", block, re.MULTILINE) if not NOT_RUN.search(line)]
        if lines:
            yield [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def folder(stored, stored_by_all, tmp_path, monkeypatch):
    """With all that the docs name, and a version of each release. The last stands in for the default model too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DETECTOR_DEFAULT_MODEL_DIR", str(stored.store / "1"))
    for number, each in stored_by_all.items():
        shutil.copytree(each.store / "1", f"model-store/{number}")
    for name in ("PATH", "OTHER", "DIR", "my-data", "photos", "the-rest"):
        shutil.copytree(stored.data, name)
    shutil.copytree(stored.data / "val", "DIR/test")
    for name in ("street.jpg", "more/a/b.jpg", "model/bundled/astronaut.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture(red=(10, 20, 46, 56)).save(name)
    for name in ("clip.mp4", "vtest.avi"):
        with av.open(name, "w") as file:
            stream = file.add_stream("mpeg4", 10, width=768, height=576)
            frames = [av.VideoFrame.from_image(picture(red=(x, 20, x + 36, 56)).resize((768, 576))) for x in (4, 8, 12)]
            for frame in [*frames, None]:
                file.mux(stream.encode(frame))
    return tmp_path


@pytest.mark.parametrize("name", ["../README", "capture", "datasets", "onnx", "predict", "store", "training", "video"])
def test_the_commands_of_each_block_run_in_their_order(name, release, folder, tmp_path_factory):
    blocks = list(documented(release / f"docs/{name}.md"))
    assert blocks
    for lines in blocks:
        for words in [words for words in lines if words[0] == "train"]:  # test_training.py trains
            assert run_parser().parse_args(words[1:]).data
            lines.remove(words)
        if lines:
            commands(ROOT, lines, own := shutil.copytree(folder, tmp_path_factory.mktemp("block"), dirs_exist_ok=True))
            shutil.rmtree(own)  # each version holds a whole trunk


@pytest.mark.parametrize("name", ["../README", "onnx", "predict", "roi-pooling", "video"])
def test_the_python_example_of_each_page_runs(name, release, folder):
    if name == "onnx":
        commands(ROOT, [["export", "--out", "model.onnx"]], folder)
    (code,) = examples(release / f"docs/{name}.md")
    exec(code, {})
