import csv
import io
import sys
from pathlib import Path

import av
import pytest
from PIL import Image

from model.errors import UserError
from rcnn_serve.predict import tally
from tests.support.clips import clip, walk
from tests.support.datasets import put
from tests.support.pictures import PNG, encode, picture

DOOR, TILL = "door=64,0,64,96", "till=80,40,128,40,128,96,80,96"
PLACES = [*range(20, 56, 4), None, None, *range(66, 110, 4)]


@pytest.fixture
def video(tmp_path):
    return clip(tmp_path / "a.mp4", walk(PLACES)).name


def test_a_count_is_printed_saved_drawn_and_summed_up_afresh_for_each_video(run, video, tmp_path):
    clip(tmp_path / "b.mp4", walk(PLACES[::-1]))
    done = run("b.mp4", video, "--line", DOOR, "--zone", TILL, "--draw", "--out", "out")
    last = done.lines[-1]
    assert (last["lines"], last["zones"]) == ({"door": {"in": {"red": 1}, "out": {}}}, {"till": {"red": 1}})
    assert {found["track"] for line in done.lines for found in line["detections"]} == {1}
    assert Path("out/crossings.csv").read_text("utf-8-sig").splitlines() == [
        "source,line,direction,class,track,frame,time,clock",
        "b.mp4,door,out,red,1,13,1.3,",
        "a.mp4,door,in,red,1,11,1.1,",
    ]
    assert "source  line  class  in  out\nb.mp4   door  red     0    1\na.mp4   door  red     1    0\n" in done.err
    assert done.err.endswith("a.mp4   till  red               1\n")
    with av.open("out/drawn/a.mp4") as drawn:
        image = list(drawn.decode())[-1].to_image()
    line, zone, trail = (image.getpixel(point) for point in ((64, 85), (80, 80), (40, 60)))
    assert (line[0] - line[2] > 100, zone[2] - zone[0] > 80, trail[1] - trail[0] > 30) == (True, True, True)


def test_csv_has_a_track_column_when_tracking(run, video):
    rows = list(csv.DictReader(io.StringIO(run(video, "--track", "--every", 3, "--format", "csv").out)))
    assert [(row["frame"], row["track"]) for row in rows[2:5]] == [("6", "1"), ("9", ""), ("12", "1")]


def test_a_folder_of_frames_is_tracked_in_the_order_of_their_numbers(run, tmp_path):
    for number, image in enumerate(walk(PLACES)):
        put(tmp_path / f"in/{number}.png", encode(image))
    last = run("in", "--line", DOOR, "--fps", 20).lines[-1]
    assert (last["name"], last["time"], last["lines"]["door"]) == ("in/21.png", 1.05, {"in": {"red": 1}, "out": {}})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--line 64,0,64,96", "has no name"),
        ("--line a=64,0,64", "an x and a y for each point"),
        ("--line a=64,0,nan,96", "an x and a y for each point"),
        ("--line a=64,0,64,0", "two different points"),
        ("--line a=0.5,0,0.5,1", "in pixels"),
        ("--line a=64,0,64,97", "64,97, outside the 128x96 frame of a.mp4"),
        ("--line a=0,96,128,96", "on the frame's edge"),
        ("--line a=1,0,1,9 --line a=2,0,2,9", "given twice"),
        ("--zone a=0,0,9,9,20,20", "enclose an area"),
        ("--zone a=0,0,9,9,200,20", "outside the 128x96 frame"),
        ("--track --fps 0", "above 0"),
        ("rtsp://me:pw@127.0.0.1/a", "^a.mp4 cannot be read beside a camera"),
    ],
)
def test_a_mistake_is_refused_before_the_run(words, message, run, video, tmp_path):
    with pytest.raises(UserError, match=message):
        run(video, *words.split(), "--out", "out")
    assert not (tmp_path / "out").exists()


def test_tracking_names_its_extra_and_usage_shows_no_password(run, video, monkeypatch, capsys):
    with pytest.raises(SystemExit):
        run(video, "--every", "rtsp://me:secret@127.0.0.1/a")
    assert "'rtsp://127.0.0.1/a'" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(UserError, match=r"needs the \[track\] extra"):
        run(video, "--track")


def test_progress_reaches_a_file_unless_the_run_is_quiet(run, video, monkeypatch):
    monkeypatch.setattr(tally, "PLAIN_LINE_SECONDS", 0)
    assert "Progress: 3 of 11 images" in run(video, "--every", 2).err
    printed, saved = run(video, "--quiet"), run(video, "--quiet", "--out", "out")
    assert (printed.err, saved.err, saved.out) == ("", "", "")
    assert Path("out/predictions.jsonl").read_text() == printed.out != ""


def test_crops_go_into_a_folder_for_each_class_and_are_not_read_as_input(run, tmp_path):
    put(tmp_path / "a.png", encode(picture(red=(0, 0, 10, 20), green=(20, 20, 50, 60))))
    for flags in ([], ["--overwrite"]):
        assert len(run(".", "--crops", "--out", "out", *flags).lines) == 1
    sizes = {path.as_posix(): Image.open(io.BytesIO(path.read_bytes())).size for path in Path("out").rglob("*.jpg")}
    assert sizes == {"out/crops/red/a_0.jpg": (10, 20), "out/crops/green/a_1.jpg": (30, 40)}


def test_a_named_file_is_judged_by_its_content_and_a_folder_says_what_it_passes_over(run, tmp_path):
    for name in ("a.ts", "b.rec", "c.rec", "d.jpg"):
        put(tmp_path / "in" / name, clip(tmp_path / "t.ts", walk([20] * 3)).read_bytes())
    put(tmp_path / "in/code.ts", "export const a = 1;\n")
    put(tmp_path / "in/e", PNG)
    done = run("in")
    assert {line["name"] for line in done.lines} == {"in/a.ts"}
    assert "Left out: .rec files (2), .ts files (1), files without a suffix (1) in in." in done.err
    done = run("in/*.rec", "in/d.jpg", "in/e")
    assert (done.status, [line.get("frame") for line in done.lines]) == (0, [0, 1, 2] * 3 + [None])


def test_joined_files_are_one_recording(run, tmp_path):
    for name, places in {"p9.mp4": range(20, 64, 4), "p10.mp4": range(68, 110, 4)}.items():
        clip(tmp_path / name, walk(places))
    done = run("p*.mp4", "--join", "--line", DOOR, "--draw", "--out", "out")
    assert [(line["frame"], line["time"]) for line in done.lines] == [(n, n / 10) for n in range(22)]
    assert (done.lines[-1]["name"], done.lines[-1]["lines"]["door"]["in"]) == ("p10.mp4", {"red": 1})
    assert [path.name for path in Path("out/drawn").glob("*.mp4")] == ["p9.mp4"]
    assert run("p*.mp4", "--line", DOOR).lines[-1]["lines"]["door"]["in"] == {}


def test_nothing_is_followed_across_a_part_that_cannot_be_read(run, tmp_path):
    clip(tmp_path / "1.mp4", walk([58] * 5))
    put(tmp_path / "2.mp4", b"text")
    clip(tmp_path / "3.mp4", walk([72] * 5))
    done = run(".", "--join", "--line", DOOR)
    assert (done.status, len(done.lines), done.lines[-1]["lines"]["door"]["in"]) == (1, 10, {})


@pytest.mark.parametrize("size", [(256, 192), (64, 48), (256, 96)])
def test_lines_and_zones_keep_their_place_when_the_size_changes(size, run, tmp_path):
    later = clip(tmp_path / "b.ts", [image.resize(size) for image in walk(range(52, 110, 4))])
    put(
        tmp_path / "a.ts",
        clip(tmp_path / "a.ts", walk([20] * 60 + [*range(20, 52, 4)])).read_bytes() + later.read_bytes(),
    )
    done = run("a.ts", "--line", DOOR, "--zone", TILL, "--draw", "--out", "out")
    last = done.lines[-1]
    assert (last["width"], last["lines"]["door"]["in"], last["zones"]["till"]) == (size[0], {"red": 1}, {"red": 1})
    assert {found["track"] for line in done.lines for found in line["detections"]} == {1}
    with av.open("out/drawn/a.mp4") as drawn:
        red, _, blue = list(drawn.decode())[-1].to_image().getpixel((64, 85))
    assert red - blue > 60


def test_a_video_among_a_folders_frames_does_not_reset_its_totals(run, tmp_path):
    for number, image in enumerate(walk(PLACES)):
        put(tmp_path / f"in/{1700000000 + number / 8}.png", encode(image))
    clip(tmp_path / "in/1700000002.1.mp4", walk([20] * 2))
    frames = [line for line in run("in", "--line", DOOR).lines if line["name"].endswith(".png")]
    assert [line["name"] for line in frames] == [f"in/{1700000000 + n / 8}.png" for n in range(22)]
    assert (frames[-1]["frame"], frames[-1]["lines"]["door"]) == (21, {"in": {"red": 1}, "out": {}})


def test_visits_are_saved_with_their_seconds(run, tmp_path):
    clip(tmp_path / "a.mp4", walk([*range(62, 102, 4), *range(102, 62, -4), *range(62, 102, 4)]))
    run("a.mp4", "--zone", TILL, "--out", "out")
    assert Path("out/visits.csv").read_text("utf-8-sig").splitlines() == [
        "source,zone,class,track,start,end,seconds,outcome,start_clock,end_clock",
        "a.mp4,till,red,1,0.5,1.6,1.1,left,,",
        "a.mp4,till,red,1,2.5,2.9,0.4,ongoing,,",
    ]


@pytest.mark.parametrize("flags", [[], ["--line", DOOR]])
def test_a_frame_that_has_not_changed_costs_no_pass_of_the_model_and_changes_no_result(flags, run, batches, tmp_path):
    clip(tmp_path / "a.mp4", walk([None] * 30 + [*range(20, 100, 4)] + [100] * 30), options={"qp": "0"})
    skipping, passes = run("a.mp4", *flags).lines, sum(batches)
    assert (run("a.mp4", *flags, "--no-skip-still").lines, passes, sum(batches)) == (skipping, 22, 22 + 80)


@pytest.mark.parametrize("words", ["a.png", "a.mp4 --frames 1", "--camera a=a.mp4 --frames 1"])
def test_one_frame_is_drawn_with_a_grid_and_its_lines(words, run, tmp_path):
    put(tmp_path / "a.png", encode(picture((640, 480))))
    clip(tmp_path / "a.mp4", [picture((640, 480))] * 3)
    assert len(run(*words.split(), "--line", "door=325,0,325,480", "--draw", "--out", "out").lines) == 1
    with Image.open("out/drawn/a.jpg") as drawn:
        on_grid, beside, line = (drawn.getpixel(point) for point in ((400, 425), (425, 425), (325, 425)))
    assert (on_grid[0] > 170, beside[0], line[0] - line[2] > 100) == (True, pytest.approx(128, abs=4), True)
