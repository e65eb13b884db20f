import re
import sys

import pytest

from model.errors import UserError
from model.store import __main__ as store_command
from model.store.versions import StoredModel
from tests.support.datasets import put, voc_xml
from tests.support.pictures import RED_BOX, encode, picture
from tests.support.spotter import variant
from training import compare

BLUE_BOX, GREEN_BOX = (70, 50, 110, 90), (5, 55, 45, 90)


@pytest.fixture
def store(spotter, tmp_path, monkeypatch):
    """Version 1 serves red and green. Version 2 serves red and blue."""
    monkeypatch.chdir(tmp_path)
    store = StoredModel(tmp_path / "model-store")
    store.publish(spotter)
    store.publish(variant(spotter, tmp_path / "new", class_thresholds={"green": 0.8, "blue": 0.2}))
    return store


@pytest.fixture
def run(store, monkeypatch, capsys):
    def call(*flags):
        monkeypatch.setattr(
            sys, "argv", ["compare", str(store.path(1)), str(store.path(2)), "--title=A", "--title=B", *flags]
        )
        compare.main()
        return capsys.readouterr().out

    return call


def rows(page):
    return [re.findall("<td>(.*?)</td>", row) for row in re.findall("<tr>(<td>.*)</tr>", page.read_text())]


def test_unlabelled_photos_through_the_store_command(store, tmp_path, monkeypatch, capfd):
    put(tmp_path / "photos/same.png", encode(picture()))
    put(tmp_path / "photos/one.png", encode(picture(blue=BLUE_BOX)))
    put(tmp_path / "photos/two <b>.png", encode(picture(red=RED_BOX, green=GREEN_BOX, blue=BLUE_BOX)))
    put(tmp_path / "photos/broken.jpg", b"not a photo")
    monkeypatch.setattr(sys, "argv", ["store", "compare", "1", "2", "--data", "photos"])
    store_command.main()
    printed, page = capfd.readouterr().out, tmp_path / "compare.html"
    assert "Skipped: broken.jpg" in printed
    assert "differ on 2 of 3 images" in printed
    assert rows(page)[:4] == [[*row.split()] for row in ("red 2 0 0", "green 0 0 1", "blue 0 2 0", "all 2 2 1")]
    assert re.findall("<h3>(.*)</h3>", page.read_text()) == ["two &lt;b&gt;.png", "one.png"]
    captions = [re.sub("<.*?>", "", text) for text in re.findall("<figcaption>(.*)</figcaption>", page.read_text())]
    assert captions[:2] == ["version 1 finds 2", "version 2 finds 2: 1 lost, 1 gained"]


def test_labelled_data_gives_scores_precision_and_recall(run, tmp_path):
    for name, drawn, labelled in (
        ("a", {"red": RED_BOX, "blue": BLUE_BOX}, [("red", *RED_BOX), ("blue", *BLUE_BOX)]),
        ("b", {"blue": BLUE_BOX}, [("red", *RED_BOX)]),
    ):
        put(tmp_path / f"data/val/{name}.png", encode(picture(**drawn)))
        put(tmp_path / f"data/val/{name}.xml", voc_xml(labelled, f"{name}.png", (128, 96)))
    assert "2 labelled images" in run("--data", "data")
    blue, red, total = rows(tmp_path / "compare.html")[:3]
    assert (blue[0], *blue[3:]) == ("blue", "n/a → 0.500", "0.000 → 1.000")
    assert (*red[:2], *red[3:]) == ("red", "0.505 → 0.505", "1.000 → 1.000", "0.500 → 0.500")
    assert total[3:] == ["1.000 → 0.667", "0.333 → 0.667"]
    with pytest.raises(UserError, match="no split test"):
        run("--data", "data", "--split", "test")


def test_a_folder_that_was_not_published_is_compared_with_a_version(store, monkeypatch, capfd):
    monkeypatch.setattr(sys, "argv", ["store", "compare", "1", "new"])
    store_command.main()
    assert "Boxes that new keeps, gains and loses against version 1" in capfd.readouterr().out


def test_an_earlier_page_is_kept(run, tmp_path):
    put(tmp_path / "compare.html", "mine")
    assert "compare-2.html" in run()
    assert (tmp_path / "compare.html").read_text() == "mine"


def test_without_data_the_self_test_images_are_compared(run):
    assert "differ on 0 of 2 images" in run()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--data missing", "missing"),
        ("--data bad", "No image in bad can be read"),
        ("--out bad/broken.jpg/page.html", "written"),
        ("--out bad/broken.jpg", "exists already"),
    ],
)
def test_bad_input_is_explained(run, tmp_path, flags, cause):
    put(tmp_path / "bad/broken.jpg", b"not a photo")
    with pytest.raises(UserError, match=cause):
        run(*flags.split())
