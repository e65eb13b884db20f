"""A box that cannot be read costs its image, so that its object is not learnt as background."""

import json
import re

import pytest

from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put, put_image, voc_xml
from tests.support.layouts import LAYOUTS
from training.datasets.load import load
from training.datasets.records import Kind

WITHOUT_A = {name: boxes for name, boxes in LABELS.items() if name != "train/a"}
# The left edge of the dog in train/a, or its centre, as each layout writes it.
NUMBER = re.compile(r"(?<![\d.])(100(\.0)?|0\.5|0\.500000|0\.700000|140\.0|50\.0)(?![\d.])")
TEXT_LAYOUTS = ["voc", "coco", "yolo", "csv", "csv with a bbox", "createml", "cvat", "huggingface", "kitti"]
TEXT_LAYOUTS += ["label-studio", "labelme", "open-images"]
WIDE = str.maketrans("0123456789.", "０１２３４５６７８９．")  # noqa: RUF001
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


def respell(root, spell):
    """That number, in the file that labels train/a."""
    names = ("a.xml", "a.txt", "a.json", "*train*.json", "train*.csv", "annotations.xml", "train/*.json*")
    path = next(p for name in names for p in root.rglob(name) if "calib" not in p.parts)
    text = path.read_text()
    sizes = {match.end() for match in re.finditer(r"(?i)(?<!\w)(image|original_)?height\W+100|,200,100", text)}
    match = next(match for match in NUMBER.finditer(text) if match.end() not in sizes)
    written = json.dumps(spell(match[0])) if "json" in path.suffix else spell(match[0])
    put(path, text[: match.start()] + written + text[match.end() :])


@pytest.mark.parametrize("layout", TEXT_LAYOUTS)
def test_full_width_digits_are_read_and_no_number_costs_the_image(layout, tmp_path):
    for name, spell in {"wide": lambda text: text.translate(WIDE), "bad": lambda text: f"{text}?"}.items():
        LAYOUTS[layout](tmp_path / name)
        respell(tmp_path / name, spell)
    assert labels_of(load(tmp_path / "wide")) == LABELS
    dataset = load(tmp_path / "bad", unlabelled="background")
    assert labels_of(dataset) == WITHOUT_A
    assert [p.image.endswith("a.jpg") for p in dataset.problems if p.kind == "bad-box"] == [True]


@pytest.mark.parametrize("row", ["2 0.5 0.5 0.1 0.1", "cat 0.5 0.5 0.1 0.1", "0 0.5 0.5", "0 50 50 10 10"])
def test_a_yolo_row_that_is_no_box_costs_its_image_but_a_title_does_not(row, tmp_path):
    datasets.yolo(tmp_path)
    for name, line in (("a", row), ("b", "class x y w h")):
        path = tmp_path / f"train/labels/{name}.txt"
        put(path, f"{line}\n{path.read_text()}")
    dataset = load(tmp_path)
    assert labels_of(dataset) == WITHOUT_A


@pytest.mark.parametrize(
    ("row", "kept"),
    [
        ("b.jpg,,1,1,9,9", "acd"),
        ("b.jpg,cat, big,1,1,9,9", "acd"),
        (",cat,1,1,9,9", "ad"),
        (",,px,px,px,px", "abcd"),
        ("ｂ.jpg,cat,1,1,9,9", "abcd"),  # noqa: RUF001
    ],
)
def test_a_table_row_that_is_no_box_costs_the_images_that_it_may_belong_to(row, kept, tmp_path):
    for name in "abcd":
        put_image(tmp_path / f"{name}.jpg")
    rows = [f"{name}.jpg,cat,2,2,8,8" for name in "abcd"]
    put(tmp_path / "labels.csv", HEADER + "\n".join([*rows[:2], row, *rows[2:]]))
    assert sorted(sample.name[0] for sample in load(tmp_path).samples) == list(kept)


def test_a_table_that_names_no_image_is_reported(tmp_path):
    datasets.table(tmp_path)
    put(tmp_path / "more.csv", HEADER + ",cat,1,1,9,9")
    assert problems_of(load(tmp_path)) == [("bad-label-file", "more.csv", None)]


def test_an_image_with_nothing_but_a_point_is_no_empty_scene(tmp_path):
    LAYOUTS["labelme"](tmp_path)
    put(
        tmp_path / "train/a.json", json.dumps({"shapes": [{"label": "cat", "shape_type": "point", "points": [[5, 5]]}]})
    )
    assert labels_of(load(tmp_path)) == WITHOUT_A


def test_voc_objects_may_be_wrapped_outlined_or_deleted(tmp_path):
    put_image(tmp_path / "a.jpg")
    outline = "<name>cat</name><polygon><x1>1</x1><y1>2</y1><x2>30</x2><y2>9</y2><x3>5</x3><y3>40</y3></polygon>"
    objects = f"<object>{outline}</object><object><deleted>1</deleted>{outline.replace('30', '50')}</object>"
    put(tmp_path / "a.xml", f"<annotation><objects>{objects}</objects></annotation>")
    assert labels_of(load(tmp_path)) == {"train/a": [("cat", 1, 2, 30, 40)]}


@pytest.mark.parametrize(
    ("layout", "plain", "flagged", "kind"),
    [
        ("coco", '"bbox"', '"ignore": 1, "bbox"', Kind.CROWD),
        ("coco", '"bbox"', '"ignore": 0, "iscrowd": "0", "bbox"', Kind.OBJECT),
        ("coco", '"bbox"', '"difficult": true, "bbox"', Kind.DIFFICULT),
        ("coco", '"bbox"', '"attributes": {"ignore": true}, "bbox"', Kind.CROWD),
        ("voc", "<bndbox>", "<ignore>1</ignore><bndbox>", Kind.CROWD),
        ("cvat", "></box>", '><attribute name="difficult">true</attribute></box>', Kind.DIFFICULT),
        ("labelme", '"label"', '"flags": {"ignore": true}, "label"', Kind.CROWD),
        ("huggingface", '"category": [0]', '"category": [0], "is_crowd": [true]', Kind.CROWD),
        ("csv", r"(ymax)\n(c.*)", r"\1,Is_Crowd\n\2,TRUE", Kind.CROWD),
    ],
)
def test_flags_are_honoured_in_every_format(layout, plain, flagged, kind, tmp_path):
    LAYOUTS[layout](tmp_path)
    for path in (path for path in tmp_path.rglob("*.*") if path.suffix != ".jpg"):
        text = path.read_text()
        put(path, re.sub(plain, flagged, text) if layout == "csv" else text.replace(plain, flagged))
    assert load(tmp_path).splits["val"][0].kinds.tolist() == [kind]


@pytest.mark.parametrize("name", ["DontCare", "ignored regions", "__ignore__"])
def test_a_region_that_is_named_as_ignored_is_no_class(name, tmp_path):
    put_image(tmp_path / "a.jpg")
    put(tmp_path / "a.xml", voc_xml([(name, 1, 1, 9, 9), ("cat", 20, 20, 40, 40)]))
    dataset = load(tmp_path)
    assert (dataset.classes, dataset.samples[0].kinds.tolist()) == (["cat"], [Kind.CROWD, Kind.OBJECT])
    assert problems_of(dataset) == []
