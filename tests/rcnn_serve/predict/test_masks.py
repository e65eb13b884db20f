import csv
import io
import json

import av
import numpy as np
import pytest
from PIL import Image

from model.errors import UserError
from model.imaging import outlines
from tests.support.clips import clip
from tests.support.outliner import iou, red_pixels, triangle
from tests.support.pictures import picture
from training.datasets.load import load


@pytest.fixture
def masked(run, outliner):
    return lambda *words: run(*words, "--model", outliner)


def holed():
    """Two parts, of which one has a hole."""
    image = picture(red=(10, 10, 70, 80))
    image.paste((128, 128, 128), (30, 30, 50, 60))
    image.paste((255, 0, 0), (90, 20, 120, 50))
    return image


def striped(**patches):
    """With fine lines all over, too faint to be taken for objects."""
    pixels, is_line = np.asarray(triangle(**patches)), np.arange(128)[:, None] // 2 % 2 == 1
    return Image.fromarray(np.uint8(np.where(pixels == 128, np.where(is_line, 118, 138), pixels * (1 - is_line / 4))))


def has_stripes(image, x, y):
    return np.asarray(image.convert("L"), float)[y : y + 4, x : x + 4].std() > 5


def test_the_lines_and_the_table_gain_the_shape(masked):
    picture().save("a.png")
    (found,) = masked("a.png", "--masks").lines[0]["detections"]
    assert (found["area"], found["rotated_box"]) == (1200, {"x": 40, "y": 25, "width": 40, "height": 30, "angle": 0})
    (polygon,) = found["mask"]["polygons"]
    assert {*zip(polygon[::2], polygon[1::2], strict=True)} == {(20, 10), (60, 10), (60, 40), (20, 40)}
    (row,) = csv.DictReader(io.StringIO(masked("a.png", "--masks", "--format", "csv").out))
    assert (row["area"], row["rotated_width"], row["rotated_angle"]) == ("1200", "40.0", "0.0")


@pytest.mark.parametrize("kind", ["coco", "yolo"])
def test_a_dataset_is_read_back_with_its_parts_and_holes(masked, tmp_path, kind):
    holed().save("a.png")
    assert masked("a.png", "--masks", "--format", kind, "--out", "out").status == 0
    dataset = load(tmp_path / "out")
    assert "bad-outline" not in {problem.kind for problem in dataset.problems}
    assert (
        iou(outlines.rasterize(dataset.samples[0].outlines[0], (0, 0, 128, 96), (96, 128)), red_pixels(holed())) > 0.9
    )
    if kind == "coco":
        (annotation,) = json.loads((tmp_path / "out/annotations/instances_default.json").read_text())["annotations"]
        assert annotation["area"] == pytest.approx(red_pixels(holed()).sum(), rel=0.06)


def test_crops_are_cut_outs_and_drawings_are_tinted(masked):
    triangle().save("a.png")
    masked("a.png", "--masks", "--crops", "--draw", "--out", "out")
    cut = Image.open("out/crops/red/a_0.png")
    assert (cut.getpixel((5, 5)), cut.getpixel((50, 50))) == ((255, 0, 0, 255), (0, 0, 0, 0))
    assert Image.open("out/drawn/a.jpg").getpixel((32, 42)) == pytest.approx((238, 16, 26), abs=14)


def test_masks_that_cannot_be_given_are_refused_before_anything_is_written(run, masked, tmp_path, capsys):
    picture().save("a.png")
    with pytest.raises(UserError, match="gives no masks"):
        run("a.png", "--masks", "--out", "out")
    for words, reason in ((["--masks", "--format", "voc", "--out", "out"], "no masks"), (["--blur"], "needs --out")):
        with pytest.raises(SystemExit):
            masked("a.png", *words)
        assert reason in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_blur_hides_the_chosen_classes_by_their_masks_or_else_their_boxes(run, masked):
    striped(green=(90, 10, 120, 40)).save("a.png")
    places = (28, 20), (66, 58), (100, 20)  # in the triangle, in the rest of its box, and in another class
    for command, folder, left in ((masked, "masks", [False, True, True]), (run, "boxes", [False, False, True])):
        outcome = command("a.png", "--blur", "--labels", "red", "--out", folder)
        assert [has_stripes(Image.open(f"{folder}/blurred/a.jpg"), *place) for place in places] == left
        assert "mask" not in outcome.lines[0]["detections"][0]


def test_with_blur_no_picture_of_the_run_shows_them(masked, tmp_path):
    striped().save("a.png")
    masked("a.png", "--blur", "--draw", "--crops", "--format", "coco", "--out", "out")
    (copy,) = (tmp_path / "out/images").iterdir()
    assert not any(has_stripes(Image.open(file), 28, 36) for file in (copy, "out/drawn/a.jpg"))
    assert not has_stripes(Image.open("out/crops/red/a_0.jpg"), 8, 26)


@pytest.mark.parametrize("more", [[], ["--track", "--masks", "--draw"]])
def test_a_video_is_blurred_in_every_frame_also_where_a_track_is_too_young_to_show(masked, tmp_path, more):
    frames = [striped(), *[striped(green=(90, 10, 120, 40))] * 4]
    clip(tmp_path / "a.mp4", frames)
    lines = masked("a.mp4", "--blur", "--out", "out", *more).lines
    with av.open("out/blurred/a.mp4") as video:
        seen = [frame.to_image() for frame in video.decode(video=0)]
    assert [has_stripes(frame, 28, 20) for frame in seen] == [False] * 5
    assert [has_stripes(frame, 100, 20) for frame in seen] == [True] + [False] * 4
    assert all(has_stripes(frame, 66, 80) for frame in seen)
    assert [each["label"] for each in lines[1]["detections"]] == (["red"] if more else ["red", "green"])
    assert {"mask" in each for line in lines for each in line["detections"]} == {bool(more)}


def test_an_object_that_the_model_loses_stays_blurred_for_half_a_second(masked, tmp_path):
    clip(tmp_path / "a.mp4", [striped(green=(90, 10, 120, 40)), *[striped()] * 7])
    masked("a.mp4", "--blur", "--out", "out")
    with av.open("out/blurred/a.mp4") as video:
        assert [has_stripes(frame.to_image(), 100, 20) for frame in video.decode(video=0)] == [False] * 6 + [True] * 2
