"""The labelling page in a real browser. What counts is what reaches the disk."""

import json
import sys

import pytest
import shapely
from playwright.sync_api import expect

from tests.support import outliner
from tests.support.browser import MARKUP, browser, page  # noqa: F401
from tests.support.datasets import put, put_image
from tests.support.labelling import box, labelling, saved
from training.curation import doubts
from training.datasets.load import load

pytestmark = pytest.mark.slow


class User:
    """Points at places in the photo, which is 200 by 100 pixels."""

    def __init__(self, page, address):  # noqa: F811
        self.page = page
        page.goto(address)
        expect(page.locator("#name")).not_to_be_empty()

    def at(self, x, y):
        frame = self.page.locator("#picture").bounding_box()
        return frame["x"] + x * frame["width"] / 200, frame["y"] + y * frame["height"] / 100

    def painted(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def drag(self, x, y, to_x, to_y):
        self.painted()
        start, end = self.at(x, y), self.at(to_x, to_y)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()
        self.painted()

    def click(self, x, y, **options):
        self.painted()
        self.page.mouse.click(*self.at(x, y), **options)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def sees(self, **texts):
        for name, text in texts.items():
            expect(self.page.locator(f"#{name}")).to_contain_text(text)

    @property
    def photo(self):
        return self.page.locator("#name").text_content()

    def confirm(self):
        name = self.photo
        self.press("Enter")
        expect(self.page.locator("#name")).not_to_have_text(name)
        return name.replace(".jpg", ".json")


@pytest.fixture
def open_page(page):  # noqa: F811
    return lambda labeller: User(page, labeller.address)


def test_drawing_editing_undoing_and_taking_suggestions(open_page, folder):
    with labelling(folder, learns=True) as labeller:
        user = open_page(labeller)
        user.drag(10, 20, 60, 80)
        user.page.fill("#answer", MARKUP)
        user.press("Enter")
        user.sees(classes=MARKUP, status="Draft", saved="Saved")
        user.press("n")
        user.page.keyboard.type("dog\n")
        user.sees(classes="dog")
        user.drag(50, 70, 30, 40)  # inside the first
        user.drag(100, 10, 202, 50)  # past the edge
        user.click(40, 50)
        user.press("1")
        user.drag(40, 50, 80, 60)  # moves it
        user.drag(90, 80, 100, 90)  # by its corner
        user.click(20, 30, button="right")
        user.sees(boxes="2 boxes")
        user.press("Control+z", "Control+z", "Control+Shift+z")
        assert list(folder.glob("*.json")) == []
        drawn = [(MARKUP, 10, 20, 60, 80), (MARKUP, 70, 50, 100, 90), ("dog", 100, 10, 200, 50)]
        assert saved(folder / user.confirm()) == drawn

        user.sees(boxes="3 boxes, 3 suggested", status="Not confirmed")
        user.press("ArrowDown", "Delete")
        assert saved(folder / user.confirm()) == drawn[1:]
        user.sees(agreement="33%", count="2 of 3 photos confirmed")
        user.press("x")
        user.sees(boxes="0 boxes", confirm="Confirm as empty")
        user.press("c", "Enter")
        user.sees(toast="Every photo is confirmed")
        assert saved(folder / user.photo.replace(".jpg", ".json")) == drawn[1:]


def test_zooming_panning_and_editing_an_outline(open_page, folder):
    outline = {"label": "cat", "points": [[80, 30], [120, 30], [120, 70], [80, 70]], "shape_type": "polygon"}
    for name in "abc":
        put(folder / f"{name}.json", json.dumps({"shapes": [outline]}))
    with labelling(folder) as labeller:
        user = open_page(labeller)
        left, width = user.at(0, 0)[0], user.at(200, 0)[0] - user.at(0, 0)[0]
        user.press("+")
        user.page.keyboard.down("Space")
        user.drag(100, 50, 90, 50)
        user.page.keyboard.up("Space")
        assert user.at(0, 0)[0] == pytest.approx(left - 0.2 * width - 0.07 * width, abs=2)

        user.click(100, 50)
        user.drag(120, 30, 130, 25)
        user.drag(100, 70, 100, 76)  # the middle of a side
        user.click(80, 30, button="right")
        user.sees(saved="Saved")
        assert saved(folder / "a.json") == [("cat", 130, 25, 120, 70, 100, 76, 80, 70)]
        user.press("b")
        user.sees(saved="Saved")
        assert saved(folder / "a.json") == [("cat", 80, 25, 130, 76)]


def test_a_box_becomes_an_outline_that_trains(open_page, folder, spotter, tmp_path):
    for name in "abc":
        outliner.triangle((200, 100)).save(folder / f"{name}.jpg", "PNG")
    with labelling(folder, ["red"], masks=outliner.build(spotter, tmp_path / "masks")) as labeller:
        user = open_page(labeller)
        user.drag(20, 10, 81, 71)
        user.click(30, 20)
        user.press("o")
        expect(user.page.locator("#toast")).to_be_hidden()
        user.confirm()
    ((outline,),) = (sample.outlines for sample in load(folder).samples)
    assert outline.symmetric_difference(shapely.Polygon(outliner.TRIANGLE)).area < 0.1 * outline.area


def test_a_conflict_stops_the_page_until_the_user_chooses(open_page, folder):
    with labelling(folder, ["cat"]) as labeller:
        user = open_page(labeller)
        name = user.photo
        labeller.confirm(name, [box("cat", 100, 10, 180, 50)])
        user.drag(10, 20, 60, 80)
        user.sees(alert="another tab", saved="Not saved")
        user.press("ArrowRight")
        user.page.get_by_role("button", name="Keep mine").click()
        user.sees(saved="Saved", name=name)
        assert saved(folder / name.replace(".jpg", ".json")) == [("cat", 10, 20, 60, 80)]


def test_doubts_the_gallery_renaming_and_publish(open_page, folder):
    put_image(folder / f"{MARKUP}.jpg")
    for name in "ab":
        put(folder / f"{name}.json", json.dumps({"shapes": [box("cat", 10, 20, 60, 80), box("dog", 100, 10, 180, 50)]}))
    cat, dog = (10, 20, 60, 80), (100, 10, 180, 50)
    found = [
        doubts.Doubt("a.jpg", "wrong-class", cat, "cat", "dog", 0.9),
        doubts.Doubt("b.jpg", "spurious", dog, "dog", None, 0.8),
        doubts.Doubt("a.jpg", "missing", (70, 60, 90, 90), None, "cat", 0.7),
        doubts.Doubt("b.jpg", "loose", cat, "cat", "cat", 0.6, (20, 30, 50, 60)),
        doubts.Doubt("a.jpg", "spurious", dog, "dog", None, 0.5),
    ]
    doubts.remember(folder, found)
    with labelling(folder, train=[sys.executable, "-c", "print('<b>version 2')"]) as labeller:
        user = open_page(labeller)
        user.page.click("#show-doubts")
        for number, key in enumerate("aaaak", 1):
            user.sees(doubt=f"{number} of 5")
            user.press(key)
        expect(user.page.locator("#show-doubts")).to_be_hidden()
        assert saved(folder / "a.json") == [("dog", *cat), ("dog", *dog), ("cat", 70, 60, 90, 90)]

        user.page.get_by_role("button", name="Rename cat").click()
        user.page.fill("#answer", "lynx")
        user.press("Enter")
        user.sees(classes="lynx")
        expect(user.page.locator("#toast")).to_be_hidden()
        assert saved(folder / "b.json") == [("lynx", 20, 30, 50, 60)]

        user.press("g")
        user.page.fill("#search", "onerror")
        user.sees(range="1 photo")
        user.page.click(".tile")
        user.sees(name=MARKUP)
        user.page.click("#publish")
        user.sees(**{"job-title": "Published", "job-lines": "<b>version 2"})
