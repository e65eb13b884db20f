import pytest

from tests.support.datasets import put, put_image, voc_xml
from training.datasets.load import load


def widths(root):
    """Each image with the xmax of its boxes, which tells whose they are."""
    return {sample.name: sample.boxes[:, 2].tolist() for samples in load(root).splits.values() for sample in samples}


def put_table(root, rows):
    put(root / "labels.csv", "filename,class,xmin,ymin,xmax,ymax\n" + "".join(f"{p},cat,1,1,{x},9\n" for p, x in rows))


@pytest.mark.parametrize("start", ["", "/home/me/", "C:\\shots\\", "https://example.com/"])
@pytest.mark.parametrize("others", [[], ["day2/002.jpg"]])
@pytest.mark.parametrize("inner", ["", "cam/"])
def test_a_row_for_a_missing_image_does_not_land_on_another_folders(start, others, inner, tmp_path):
    for name in (f"day1/{inner}001.jpg", f"day1/{inner}003.jpg", *others):
        put_image(tmp_path / name)
    rows = [(f"day2/{inner}001.jpg", 20), (f"day1/{inner}001.jpg", 10), (f"day2/{inner}003.jpg", 30)]
    put_table(tmp_path, [(start + path, xmax) for path, xmax in rows])
    assert widths(tmp_path) == {f"day1/{inner}001.jpg": [10]}


@pytest.mark.parametrize(("images", "labels"), [("{}", "{}"), ("images/{}", "labels/{}"), ("{}/img", "{}/ann")])
@pytest.mark.parametrize("days", [("day2", "day1"), ("train", "val")])
def test_a_label_file_for_a_missing_image_does_not_land_on_another_folders(images, labels, days, tmp_path):
    here, there = days
    for name in ("001", "002"):
        put_image(tmp_path / images.format(here) / f"{name}.jpg")
        put(tmp_path / labels.format(there) / f"{name}.xml", voc_xml([("cat", 1, 1, 20, 9)], f"{name}.jpg"))
    put(tmp_path / labels.format(here) / "001.xml", voc_xml([("cat", 1, 1, 10, 9)]))
    assert widths(tmp_path) == {f"{images.format(here)}/001.jpg": [10]}


def test_two_folders_that_were_poured_into_one_keep_only_the_names_that_differ(tmp_path):
    for name in ("001", "002"):
        put_image(tmp_path / f"images/{name}.jpg")
    put_table(tmp_path, [("day1/001.jpg", 10), ("day2/001.jpg", 20), ("day2/002.jpg", 30)])
    assert widths(tmp_path) == {"images/002.jpg": [30]}


def test_stale_paths_still_find_their_images(tmp_path):
    for name in ("train/a", "val/b"):
        put_image(tmp_path / f"{name}.jpg")
    put_table(tmp_path, [("C:\\old\\shots\\a.jpg", 10), ("C:\\old\\shots\\b.png", 20)])
    assert widths(tmp_path) == {"train/a.jpg": [10], "val/b.jpg": [20]}


@pytest.mark.parametrize("path", ["/data/local-files/?d=day%202%5Ca%20b.jpg", "s3://x/day%202/a%20b.jpg?v=1.2"])
def test_a_url_names_its_file(path, tmp_path):
    for name in ("day 1/a b", "day 2/a b", "day 2/a_b"):
        put_image(tmp_path / f"{name}.jpg")
    put_table(tmp_path, [(path, 10)])
    assert widths(tmp_path) == {"day 2/a b.jpg": [10]}


def test_a_stale_filename_does_not_take_an_image_that_has_its_own_labels(tmp_path):
    put_image(tmp_path / "b.jpg")
    for name, xmax in (("a", 10), ("b", 20)):
        put(tmp_path / f"{name}.xml", voc_xml([("cat", 1, 1, xmax, 9)], "b.jpg"))
    assert widths(tmp_path) == {"b.jpg": [20]}


def test_many_videos_with_the_same_frame_names(tmp_path):
    for video in range(12):
        put_image(tmp_path / f"images/v{video}/0.jpg")
        put(tmp_path / f"labels/v{video}/0.xml", voc_xml([("cat", 1, 1, 10 + video, 9)]))
    assert widths(tmp_path) == {f"images/v{video}/0.jpg": [10 + video] for video in range(12)}


@pytest.mark.parametrize(
    ("label", "image", "match"),
    [
        ("5d1e90ab-yard", "yard", True),
        ("yard", "5d1e90ab-yard", True),
        ("5d1e90ab__all%C3%A9e%201", "allée 1", True),
        ("5d1e90ab-my_yard_1", "my yard (1)", True),
        ("20240101-yard", "20240102-yard", False),
    ],
)
def test_names_as_an_upload_changes_them(label, image, match, tmp_path):
    for label_name, image_name in ((label, image), ("z", "z")):
        put_image(tmp_path / f"images/{image_name}.jpg")
        put(tmp_path / f"labels/{label_name}.txt", "0 0.5 0.5 0.5 0.5")
    assert (f"images/{image}.jpg" in widths(tmp_path)) == match


def test_two_uploads_of_one_name_do_not_share_an_image(tmp_path):
    for name in ("yard", "z"):
        put_image(tmp_path / f"images/{name}.jpg")
    for name in ("5d1e90ab-yard", "c07f3a62-yard", "z"):
        put(tmp_path / f"labels/{name}.txt", "0 0.5 0.5 0.5 0.5")
    assert list(widths(tmp_path)) == ["images/z.jpg"]
