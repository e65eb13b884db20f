"""The report and the page of a comparison, also on a phone's screen in a real browser."""

import re

import pytest

from tests.app.test_page import browser  # noqa: F401
from tests.support.datasets import put
from tests.support.pictures import PNG, RED_BOX
from tests.support.samples import found, grid, sample
from training.datasets.records import Dataset
from training.evaluation.input_sizes import InputSize
from training.evaluation.scores import Table, score
from training.reporting import pages, plots
from training.reporting.report import Course, Report

PHONE = {"width": 360, "height": 640}
SIZES = [InputSize(768, 0.8, 0.5, 130, False), InputSize(384, 0.6, 0.3, 31, False), InputSize(512, 0.79, 0.5, 60, True)]


def report(folder, input_sizes=(), is_scored=True):
    put(folder / "a.png", PNG)
    samples, classes = [sample([RED_BOX], size=(128, 96), name="a.png")], ["a class with a long name", "<b>"]
    scores = score(samples, [found([RED_BOX], [0.9], [1])], classes) if is_scored else None
    course = Course([], folder / "metrics.csv", 10, 10, "all steps", 10, False, input_sizes)
    return Report(Dataset(folder, "voc", classes, {"train": samples}, []), scores=scores, run=course).html()


def test_accuracy_stands_against_time_with_the_served_size_marked(tmp_path):
    page = report(tmp_path, SIZES)
    assert re.findall(r"<td>(\d+ px.*?)</td><td>(\d+)", page) == [
        ("384 px", "31"),
        ("512 px (served)", "60"),
        ("768 px", "130"),
    ]
    assert 'alt="Accuracy against time"' in page
    assert "<td>&lt;b&gt;</td>" in page


def test_a_run_without_scores_still_says_which_sizes_it_has_not_seen(tmp_path):
    page = report(tmp_path, is_scored=False)
    assert ("training photos have next to no small objects" in page, "Accuracy against" in page) == (True, False)


def test_the_legend_of_many_classes_names_the_commonest():
    boxes, classes = grid(31, 10, 20, 10), [*range(30), 29]
    scores = score([sample(boxes, classes)], [found(boxes[5:], [0.9] * 26, classes[5:])], [f"c{k}" for k in range(30)])
    legend = [text.get_text() for text in plots.precision_recall(scores).axes[0].get_legend().texts]
    assert (legend[:2], legend[10:]) == (["c29 1.00", "c0 0.00"], ["mean 0.83", "20 other classes"])


@pytest.mark.slow
def test_on_a_phone_every_picture_enlarges_and_nothing_else_is_wider_than_the_screen(browser, tmp_path):  # noqa: F811
    page = browser.new_page(viewport=PHONE)
    page.set_content(report(tmp_path, SIZES))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    pictures = page.locator("img").all()
    assert len(pictures) == 5
    for picture in pictures:
        picture.click()
        assert picture.bounding_box()["width"] > 2 * PHONE["width"]
        page.mouse.click(180, 320)
        assert picture.bounding_box()["width"] < PHONE["width"]


@pytest.mark.slow
def test_on_a_phone_a_table_keeps_its_class_names_and_breaks_no_number(browser):  # noqa: F811
    tables = [("Scores", Table(["class", *"abcd"], [["dog", *["0.505 → 0.612"] * 4]]))]
    page = browser.new_page(viewport=PHONE)
    page.set_content(pages.render("compare.html", old="A", new="B", notes=[], tables=tables, colours={}, pairs=[]))
    assert page.locator(".table").evaluate("table => (table.scrollLeft = 999, table.scrollLeft)") > 100
    name, header = page.locator("td").first.bounding_box(), page.locator("th").last.bounding_box()
    assert (name["x"] > 0, name["height"]) == (True, header["height"])
