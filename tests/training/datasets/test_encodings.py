import zipfile

import pytest

from tests.support import datasets
from tests.support.datasets import labels_of, problems_of, put, put_image, voc_xml
from training.datasets.load import load
from training.datasets.records import DatasetError


def put_voc(root, names, encoding, head=""):
    for number, name in enumerate(names):
        put_image(root / f"{number}.jpg")
        put(root / f"{number}.xml", (head + voc_xml([(name, 1, 1, 9, 9)])).encode(encoding))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["żółw", "łódź"]),
        ("cp1251", ["бочка", "машина", "ящик"]),
        ("cp1252", ["crème brûlée", "Käfer"]),
        ("cp1253", ["γάτα", "σκύλος"]),
        ("shift_jis", ["木箱", "表"]),
    ],
)
def test_a_code_page_is_never_guessed(encoding, names, tmp_path):
    put_voc(tmp_path, names, encoding)
    with pytest.raises(DatasetError, match=r"\d\.xml is not UTF-8 or UTF-16.*--encoding"):
        load(tmp_path)
    put(tmp_path / "0.xml", voc_xml([(names[0], 1, 1, 9, 9)]).encode("utf-16"))
    assert set(load(tmp_path, encoding=encoding).classes) == set(names)


def test_utf_8_stays_utf_8_however_odd_the_names(tmp_path):
    names = ["°C²±", "木", "aжc☃§¶", "🐈"]
    put_voc(tmp_path, names, "utf-8")
    dataset = load(tmp_path)
    assert (set(dataset.classes), problems_of(dataset)) == (set(names), [])


def test_xml_may_declare_its_encoding(tmp_path):
    put_voc(tmp_path, ["γάτα"], "iso-8859-7", '<?xml version="1.0" encoding="ISO-8859-7"?>')
    assert load(tmp_path).classes == ["γάτα"]


def test_the_file_that_holds_the_names_is_the_one_that_is_refused(tmp_path):
    datasets.yolo(tmp_path, names=None)
    put(tmp_path / "classes.txt", "木箱\r\n油桶\r\n".encode("gbk"))
    with pytest.raises(DatasetError, match=r"classes\.txt is not UTF-8.*--encoding"):
        load(tmp_path)
    assert load(tmp_path, encoding="gbk").classes == ["木箱", "油桶"]
    with pytest.raises(DatasetError, match="not ascii"):
        load(tmp_path, encoding="ascii")


def test_an_image_whose_name_cannot_be_read_is_not_taken_for_another(tmp_path):
    for name in ("ящик1", "1"):
        put_image(tmp_path / f"{name}.jpg")
    put(tmp_path / "a.csv", "filename,class,xmin,ymin,xmax,ymax\nящик1.jpg,cat,1,1,9,9".encode("cp1251"))
    with pytest.raises(DatasetError, match=r"a\.csv is not UTF-8.*--encoding"):
        load(tmp_path)
    assert list(labels_of(load(tmp_path, encoding="cp1251"))) == ["train/ящик1"]


@pytest.mark.parametrize(("written", "chosen"), [("utf-8", None), ("utf-8", "gbk"), ("gbk", "gbk")])
def test_a_zip_need_not_say_how_its_names_are_encoded(written, chosen, tmp_path):
    stand_in = "x" * len("木箱".encode(written))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(f"set\\{stand_in}.jpg", datasets.jpeg(1))
        archive.writestr(f"set\\{stand_in}.xml", voc_xml([("cat", 1, 1, 9, 9)], "a.jpg"))
    put(tmp_path / "a.zip", (tmp_path / "a.zip").read_bytes().replace(stand_in.encode(), "木箱".encode(written)))
    assert [sample.name for sample in load(tmp_path / "a.zip", encoding=chosen).samples] == ["set/木箱.jpg"]


def test_a_doubt_that_touches_no_class_name_stops_nothing(tmp_path):
    put_voc(tmp_path, ["cat"], "gbk", "<!-- 木箱 -->")
    assert load(tmp_path).classes == ["cat"]


def test_a_bare_ampersand_is_kept_and_a_truncated_file_is_not_taken_for_whole(tmp_path):
    put_voc(tmp_path, ["R&D <1>", "cut"], "utf-8")
    put(tmp_path / "0.xml", (tmp_path / "0.xml").read_text().replace("&amp;", "&"))
    put(tmp_path / "1.xml", (tmp_path / "1.xml").read_text().removesuffix("</annotation>"))
    dataset = load(tmp_path)
    assert list(labels_of(dataset).values()) == [[("R&D <1>", 1, 1, 9, 9)]]
    assert problems_of(dataset) == [("bad-label-file", "1.xml", 3)]
