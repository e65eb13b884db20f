"""Nothing of the user's is lost in `--out`, and what a run has written outlives it."""

import json
import signal
from pathlib import Path

import pytest
import yaml
from pycocotools.coco import COCO

from model.errors import UserError
from rcnn_serve.predict.destination import Destination
from rcnn_serve.predict.growing_file import TwoListFile
from tests.support.clips import clip, walk
from tests.support.command import python
from tests.support.datasets import put
from tests.support.pictures import PNG
from tests.support.users import forbidden_folder

SIGNALLED = """
import itertools, os, signal, sys
from rcnn_serve.__main__ import main
from rcnn_serve.predict.destination import Destination

signal.signal(signal.SIGHUP, signal.Handlers[sys.argv.pop()])
number, images, one_image = int(sys.argv.pop()), itertools.count(), Destination.one_image
Destination.one_image = lambda out: (next(images) == 35 and os.kill(os.getpid(), number)) or one_image(out)
main()
"""


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(Path("a.png"), PNG)


def destination(*entries, overwrite=True):
    return Destination(Path("out"), ["a.png"], entries, overwrite)


def contents():
    return {path.as_posix(): path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", [["--overwrite"], ["--format", "coco"]])
def test_one_run_owns_a_folder_at_a_time(flags, run):
    first, second = destination("predictions.jsonl"), destination("predictions.jsonl")
    with first.opened():
        first.grow("predictions.jsonl").append(b"{}\n")
        before = contents()
        with pytest.raises(UserError, match="Another run is still writing into out"):
            run("a.png", "--out", "out", *flags)
        with pytest.raises(UserError, match="Another run is still writing into out"), second.opened():
            pass
        assert contents() == before
    assert run("a.png", "--out", "out", *flags).status == 0


@pytest.mark.parametrize("name", ["labels/train/a.txt", "labels/train/mine.txt"])
def test_a_file_that_is_saved_while_the_model_loads_is_kept(name, run):
    run("a.png", "--format", "yolo", "--out", "out")
    waiting = destination("images", "labels", "data.yaml")
    put(Path("out", name), "corrected")
    before = contents()
    with pytest.raises(UserError, match=r"\.txt is not as `predict` wrote it"), waiting.opened():
        pass
    assert contents() == before


def test_a_file_that_appears_during_the_run_is_kept():
    out = destination("labels")
    with out.opened():
        put(Path("out/labels/a.txt"), "mine")
        with pytest.raises(FileExistsError), out.one_image():
            out.save("labels/a.txt", b"ours")
    assert Path("out/labels/a.txt").read_text() == "mine"


def test_a_table_that_is_edited_during_its_run_keeps_the_edit_and_is_never_replaced():
    out = destination("a.csv")
    with out.opened():
        table = out.grow("a.csv", b"head\n")
        Path("out/a.csv").write_text("head\nmy note\n")
        table.append(b"row\n")
    with pytest.raises(UserError, match="--overwrite leaves it"):
        destination("a.csv")
    assert Path("out/a.csv").read_text() == "head\nmy note\nrow\n"


def test_json_that_another_program_saves_during_its_run_is_not_written_over():
    file = TwoListFile(Path("a.json"), b"[[", b"],[", b"]]")
    put(Path("saved"), "mine")
    Path("saved").replace("a.json")
    with pytest.raises(OSError, match=r"another program has changed a\.json"):
        file.append_to_both(b"1", b"2")
    file.close()
    assert Path("a.json").read_text() == "mine"


def test_overwrite_removes_what_other_flags_wrote_and_leaves_the_users_files(run):
    run(clip(Path("a.mp4"), walk(range(30, 100, 5))), "--line", "a=64,0,64,96", "--draw", "--crops", "--out", "out")
    assert {"out/crossings.csv", "out/drawn/a.mp4"} < contents().keys()
    put(Path("out/drawn/mine.txt"), "mine")
    run("a.png", "--format", "csv", "--out", "out", "--overwrite")
    left = {path.relative_to("out").as_posix() for path in Path("out").rglob("*")}
    assert left == {".rcnn-serve-files", "UNREVIEWED", "predictions.csv", "drawn", "drawn/mine.txt"}
    put(Path("out/predictions.csv"), "edited")
    with pytest.raises(UserError, match=r"predictions\.csv is not as `predict` wrote it"):
        run("a.png", "--out", "out", "--overwrite")


def test_a_folder_that_cannot_be_written_is_refused_before_the_run():
    with forbidden_folder() as folder, pytest.raises(UserError, match=f"Cannot write to the output's folder, {folder}"):
        Destination(folder / "out", [], ["predictions.jsonl"], overwrite=False)


def test_growing_files_are_valid_after_every_image():
    out = destination("a.yaml", "a.json")
    with out.opened():
        text = out.grow("a.yaml", b"[", b"]\n")
        lists = out.keep_open("a.json", lambda path: TwoListFile(path, b"[[0", b"],[0", b"]]"))
        for count in range(1, 40):
            text.append(b"%d," % count)
            lists.append_to_both(b",%d" % count, b",-%d" % count)
            assert yaml.safe_load(Path("out/a.yaml").read_text()) == [*range(1, count + 1)]
            assert json.loads(Path("out/a.json").read_text()) == [[*range(count + 1)], [*range(0, -count - 1, -1)]]
    assert " " not in Path("out/a.json").read_text()
    destination("a.yaml", "a.json")  # both are known as ours


def signalled(number, spotter, *flags, on_hangup=signal.SIG_DFL):
    clip(Path("a.mp4"), walk([50] * 45))
    arguments = ["predict", "a.mp4", "--model", spotter, "--out", "out", *flags]
    return python(SIGNALLED, *arguments, int(number), on_hangup.name, cwd=".").returncode


def test_a_killed_run_leaves_valid_files_that_overwrite_does_not_take_for_unchanged(spotter, run):
    assert signalled(signal.SIGKILL, spotter, "--format", "coco", "--draw") == -signal.SIGKILL
    coco = COCO("out/annotations/instances_default.json")
    assert (len(coco.imgs), len(coco.anns)) == (35, 35)
    assert len(run("out/drawn/a.mp4").lines) >= 10
    before = contents()
    with pytest.raises(UserError, match="may have been changed, since its run did not finish it"):
        run("a.png", "--format", "coco", "--out", "out", "--overwrite")
    assert contents() == before


def test_closing_the_terminal_finishes_every_file(spotter, run):
    assert signalled(signal.SIGHUP, spotter, "--format", "coco", "--draw") == 128 + signal.SIGHUP
    assert len(COCO("out/annotations/instances_default.json").imgs) == len(run("out/drawn/a.mp4").lines) == 35
    assert run("a.png", "--out", "out", "--overwrite").status == 0


def test_a_run_under_nohup_outlives_the_terminal(spotter):
    assert signalled(signal.SIGHUP, spotter, "--format", "coco", on_hangup=signal.SIG_IGN) == 0
    assert len(COCO("out/annotations/instances_default.json").imgs) == 45
