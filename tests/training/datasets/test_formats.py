"""Every layout, and every way of saving it, gives the same labels."""

import re
import unicodedata

import pytest
from PIL import Image

from tests.support import datasets
from tests.support.datasets import CLASSES, LABELS, labels_of, problems_of, put, put_image, voc_xml
from tests.support.layouts import LAYOUTS
from tests.support.pictures import as_stored, encode
from training.datasets.load import load
from training.datasets.records import DatasetError

SAVINGS = {
    "clean": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "utf-16 with no bom": lambda text: text.encode("utf-16-le"),
    "old mac lines": lambda text: text.replace("\n", "\r").encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_found_and_read(layout, saving, tmp_path):
    LAYOUTS[layout](tmp_path)
    for path in [path for path in tmp_path.rglob("*.*") if path.is_file()]:
        if path.suffix not in (".jpg", ".record"):
            path.write_bytes(SAVINGS[saving](path.read_text()))
        put(path.with_name(f"._{path.name}"), b"\0\5\26\7")
        put(tmp_path / "__MACOSX" / path.relative_to(tmp_path), b"\0\5\26\7")
    dataset = load(tmp_path)
    assert (dataset.format, dataset.classes) == (layout.split()[0], CLASSES)
    assert {kind for kind, _, _ in problems_of(dataset)} <= {"box-format"}
    assert labels_of(dataset) == LABELS


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_letter_case_of_file_names_keys_tags_and_headers_changes_nothing(layout, tmp_path):
    LAYOUTS[layout](tmp_path)
    keys = {".json": r'"\w+":', ".jsonl": r'"\w+":', ".xml": r"</?\w+|\w+=", ".csv": r"\A.*(xmin|bbox|XMin|width).*"}
    for path in [path for path in tmp_path.rglob("*.*") if path.is_file()]:
        if path.suffix in keys:
            path.write_text(re.sub(keys[path.suffix], lambda match: match[0].upper(), path.read_text()))
        path.rename(path.with_suffix(path.suffix.upper()))
    assert labels_of(load(tmp_path)) == LABELS


@pytest.mark.parametrize("separator", [";", "\t", ",", " , "])
@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name.startswith(("csv", "open", "kitti", "yolo"))])
def test_the_separator_changes_nothing(layout, separator, tmp_path):
    LAYOUTS[layout](tmp_path)
    for path in tmp_path.rglob("*.csv"):
        path.write_text(
            "\n".join(re.sub(r",(?! )", separator, row) for row in ["Labels,,", *path.read_text().split("\n")])
        )
    for path in tmp_path.rglob("?.txt"):
        path.write_text(path.read_text().replace(" ", separator))
    assert labels_of(load(tmp_path)) == LABELS


def test_a_european_spreadsheet_with_a_title(tmp_path):
    datasets.table(tmp_path)
    for path in tmp_path.glob("*.csv"):
        path.write_text("Labels, March;;\n;;\n" + path.read_text().replace(",", ";").replace(".0", ",0") + ";;;\n")
    assert labels_of(load(tmp_path)) == LABELS


def test_a_number_that_may_be_thousands_is_not_guessed(tmp_path):
    put_image(tmp_path / "a.jpg", (2000, 100))
    put(tmp_path / "l.csv", "filename;width;height;class;xmin;ymin;xmax;ymax\na.jpg;2000;100;cat;1;1;1.500;9")
    with pytest.raises(DatasetError, match=r"l\.csv, line 2: '1\.500' could be thousands"):
        load(tmp_path)


def test_stale_and_odd_voc_files(tmp_path):
    put(tmp_path / "train" / unicodedata.normalize("NFD", "café 1.JPG"), encode(Image.new("RGB", (200, 100)), "PNG"))
    put(tmp_path / "train/café 1.xml", voc_xml([("crème brûlée", 1.5, "2,5", 30, 40)], r"C:\old\x.jpg", (0, 0)))
    assert list(labels_of(load(tmp_path)).values()) == [[("crème brûlée", 1.5, 2.5, 30, 40)]]


def test_pascals_own_files_count_from_one_and_their_parts_are_no_objects(tmp_path):
    part = "<part><name>hand</name><bndbox><xmin>5</xmin><ymin>5</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
    source = "<annotation><source><annotation>PASCAL VOC2007</annotation></source>"
    put_image(tmp_path / "a.jpg")
    put(tmp_path / "a.xml", voc_xml([("person", 1, 1, 50, 50)], extra=part).replace("<annotation>", source))
    assert labels_of(load(tmp_path)) == {"train/a": [("person", 0, 0, 50, 50)]}


@pytest.mark.parametrize(
    ("size", "box"), [((200, 100), (150, 10, 190, 30)), ((100, 200), (10, 10, 30, 50))], ids=["upright", "stored"]
)
def test_labels_on_a_rotated_photo_end_up_upright(size, box, tmp_path):
    stored, exif = as_stored(Image.new("RGB", (200, 100)), 6)
    put(tmp_path / "a.jpg", encode(stored, "JPEG", exif=exif))
    put(tmp_path / "a.xml", voc_xml([("cat", *box)], size=size))
    assert labels_of(load(tmp_path)) == {"train/a": [("cat", 150, 10, 190, 30)]}


def test_yaml_class_names_stay_text(tmp_path):
    datasets.yolo(tmp_path, names="names: [no, 010]")
    assert load(tmp_path).classes == ["no", "010"]


def test_two_formats_need_a_flag_only_when_they_disagree(tmp_path):
    datasets.voc_beside(tmp_path)
    datasets.table(tmp_path)
    assert labels_of(load(tmp_path)) == LABELS
    put(tmp_path / "train/b.xml", voc_xml([("cat", 20, 30, 40, 90)]))
    with pytest.raises(DatasetError, match=r"train/b\.jpg differ.*--format csv"):
        load(tmp_path)
    assert labels_of(load(tmp_path, format="csv")) == LABELS


@pytest.mark.parametrize("entity", ['<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">', '<!ENTITY b SYSTEM "b.xml">'])
def test_xml_entities_are_refused(entity, tmp_path):
    datasets.voc_beside(tmp_path)
    put(tmp_path / "train/a.xml", f"<!DOCTYPE x [{entity}]>" + voc_xml([], filename="&b;"))
    with pytest.raises(DatasetError, match=r"train/a\.xml declares an XML entity"):
        load(tmp_path)


def test_yaml_aliases_that_explode_are_refused(tmp_path):
    levels = "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]\n" for n in range(12))
    datasets.yolo(tmp_path, names=f"l0: &l0 [x]\n{levels}names: *l12")
    with pytest.raises(DatasetError, match="aliases"):
        load(tmp_path)


def test_a_path_that_leaves_the_dataset_is_refused(tmp_path):
    put_image(tmp_path / "private.jpg")
    put(tmp_path / "data/labels.csv", "filename,class,xmin,ymin,xmax,ymax\n../private.jpg,cat,1,1,9,9")
    with pytest.raises(DatasetError, match="leaves the dataset"):
        load(tmp_path / "data")
