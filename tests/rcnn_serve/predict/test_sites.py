"""Several cameras in one run. Recordings stand in for them, so that no frame is dropped."""

import csv
from datetime import datetime
from pathlib import Path

import av
import pytest

from model.errors import UserError
from rcnn_serve import Predictor
from rcnn_serve.video import site
from tests.support.clips import clip, mjpeg_camera, walk
from tests.support.datasets import put

SITE = """
[cameras.front]
source = "a.mp4"
lines.door = [64, 0, 64, 96]

[cameras."côté"]
source = "b.mp4"
lines.door = [[40, 0], [40, 96]]
zones.till = [80, 40, 128, 40, 128, 96, 80, 96]
"""
FLAGS = "--camera front=in/a.mp4 --camera côté=in/b.mp4 --line front/door=64,0,64,96 --line côté/door=40,0,40,96"


@pytest.fixture(autouse=True)
def recordings(tmp_path):
    (tmp_path / "in").mkdir()
    clip(tmp_path / "in/a.mp4", walk(range(20, 110, 4)))
    clip(tmp_path / "in/b.mp4", walk(range(110, 20, -6)))


def rows(path, *columns):
    with Path(path).open(encoding="utf-8-sig") as file:
        return sorted(tuple(row[column] for column in columns) for row in csv.DictReader(file))


@pytest.mark.parametrize("words", ["--cameras in/site.toml", f"{FLAGS} --zone côté/till=80,40,128,40,128,96,80,96"])
def test_each_camera_has_its_name_its_lines_and_zones_and_its_drawn_video(words, run, tmp_path):
    put(tmp_path / "in/site.toml", SITE.replace("\n", "\r\n").encode("utf-8-sig"))
    done = run(*words.split(), "--draw", "--out", "out")
    last = {line["name"]: (line["frame"], line["lines"]["door"], "zones" in line) for line in done.lines}
    assert last == {
        "front": (22, {"in": {"red": 1}, "out": {}}, False),
        "côté": (14, {"in": {}, "out": {"red": 1}}, True),
    }
    assert rows("out/crossings.csv", "source", "direction") == [("côté", "out"), ("front", "in")]
    assert rows("out/visits.csv", "source", "zone", "outcome") == [("côté", "till", "left")]
    for name, (frame, *_) in last.items():
        with av.open(f"out/drawn/{name}.mp4") as drawn:
            assert len(list(drawn.decode())) == frame + 1


def test_a_line_without_a_camera_is_every_cameras(run):
    done = run("--camera", "a=in/a.mp4", "--camera", "b=in/b.mp4", "--line", "door=64,0,64,96")
    assert {line["name"]: line["lines"]["door"]["in"] for line in done.lines} == {"a": {"red": 1}, "b": {}}


def test_cameras_share_the_models_batches(run, batches):
    run("--camera", "a=in/a.mp4", "--camera", "b=in/b.mp4", "--frames", 1)
    assert batches == [2]


def test_addresses_that_differ_only_in_what_is_hidden_get_names_of_their_own():
    names = site.name_addresses(["rtsp://a:1@cam/live", "rtsp://b:2@cam/live", "3"])
    assert list(names) == ["rtsp://cam/live", "rtsp://cam/live (2)", "camera 3"]


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (SITE, "--camera front=in/b.mp4", "'front' is given twice"),
        (SITE, "--line back/gate=9,0,9,96", "no camera 'back'. There are: front, côté"),
        (SITE, "--line door=9,0,9,96", "'front' has two lines named 'door'"),
        (SITE, "--join", "Only video files can be joined"),
        (SITE, "--camera rtsp://me:secret@127.0.0.1/a?b=1", "write it as NAME=ADDRESS"),
        (SITE.replace("64, 96", "64, 97"), "", "outside the 128x96 frame of front"),
        (SITE.replace("64, 96", "64"), "", "front: The line 'door' needs an x and a y"),
        (SITE.replace("lines.door", "line.door"), "", "unknown key 'line'"),
        (SITE.replace("lines.door", "lines"), "", "need names"),
        (SITE.replace("a.mp4", "c.mp4"), "", "in/c.mp4, is no address and no file"),
        (SITE.replace('source = "a.mp4"', ""), "", "needs a source"),
        (SITE.replace('"a.mp4"', "rtsp://me:secret@127.0.0.1"), "", "not valid TOML.*line 3"),
        (SITE.replace("cameras.", "camera."), "", r"such as \[cameras.front\]"),
    ],
)
def test_a_mistake_is_refused_before_the_run_and_shows_no_password(text, words, message, run, tmp_path):
    put(tmp_path / "in/site.toml", text.encode())
    with pytest.raises(UserError, match=message) as raised:
        run("--cameras", "in/site.toml", *words.split(), "--out", "out")
    assert ("secret" in str(raised.value), (tmp_path / "out").exists()) == (False, False)


def test_from_python_cameras_are_a_dict(spotter, tmp_path):
    cameras = {"a": tmp_path / "in/a.mp4", "b": {"source": tmp_path / "in/b.mp4", "lines": {"gate": (40, 0, 40, 96)}}}
    last = {result.name: result.lines for result in Predictor(spotter).stream(cameras, lines={"door": (64, 0, 64, 96)})}
    came, went = {"in": {"red": 1}, "out": {}}, {"in": {}, "out": {"red": 1}}
    assert last == {"a": {"door": came}, "b": {"gate": went, "door": went}}


def test_from_python_a_list_of_videos_can_be_joined(spotter, tmp_path):
    parts = [tmp_path / "in/a.mp4", tmp_path / "in/b.mp4"]
    *_, last = Predictor(spotter).stream(parts, lines={"door": (64, 0, 64, 96)}, join=True, skip_still=False)
    assert (last.frame, last.tracks.tolist(), last.lines["door"]) == (37, [1], {"in": {"red": 1}, "out": {"red": 1}})


def test_a_recording_that_is_read_as_a_camera_is_not_overwritten(run):
    run("--camera", "a=in/a.mp4", "--draw", "--out", "out")
    before = Path("out/drawn/a.mp4").read_bytes()
    with pytest.raises(UserError):
        run("--camera", "a=out/drawn/a.mp4", "--draw", "--out", "out", "--overwrite")
    assert Path("out/drawn/a.mp4").read_bytes() == before


def test_a_live_cameras_zone_is_for_its_first_frame_and_a_visit_that_the_runs_end_cuts_short_is_saved(run, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (image,) = walk([100])
    with mjpeg_camera([image, *[image.resize((64, 48))] * 50]) as host, pytest.raises(UserError, match="refuses"):
        run("--camera", f"shop=http://{host}/video", "--zone", "till=80,40,128,40,128,96,80,96", "--out", "out")
    ((*visit, start, end),) = rows("out/visits.csv", "source", "zone", "outcome", "start_clock", "end_clock")
    assert (visit, datetime.fromisoformat(start) <= datetime.fromisoformat(end)) == (["shop", "till", "ongoing"], True)
