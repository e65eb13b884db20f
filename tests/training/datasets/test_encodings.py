import pytest

from tests.support import datasets
from tests.support.datasets import labels_of, problems_of, put, put_image, voc_xml
from training.datasets.load import load
from training.datasets.records import Choices, DatasetError


def put_voc(root, names, encoding, head=""):
    for number, name in enumerate(names):
        put_image(root / f"{number}.jpg")
        put(root / f"{number}.xml", (head + voc_xml([(name, 1, 1, 9, 9)])).encode(encoding))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["бочка", "машина", "ящик"]),
        ("cp1252", ["crème brûlée", "été", "Größe", "Käfer", "maçã", "niño"]),
    ],
)
def test_a_code_page_is_found_and_named(encoding, names, tmp_path):
    put_voc(tmp_path, names, encoding)
    dataset = load(tmp_path)
    assert set(dataset.classes) == set(names)
    assert any(encoding in problem.message for problem in dataset.problems)


def test_utf_8_stays_utf_8_however_odd_the_names(tmp_path):
    names = ["°C²±", "木", "aжc☃§¶", "🐈"]
    put_voc(tmp_path, names, "utf-8")
    dataset = load(tmp_path)
    assert (set(dataset.classes), problems_of(dataset)) == (set(names), [])


def test_xml_may_declare_its_encoding(tmp_path):
    put_voc(tmp_path, ["γάτα"], "iso-8859-7", '<?xml version="1.0" encoding="ISO-8859-7"?>')
    assert load(tmp_path).classes == ["γάτα"]


def test_names_with_two_readings_need_a_choice(tmp_path):
    datasets.yolo(tmp_path, names=None)
    put(tmp_path / "classes.txt", "木箱\r\n油桶\r\n".encode("gbk"))
    with pytest.raises(DatasetError, match=r"classes\.txt .*'木箱' in gb18030.*--encoding cp949"):
        load(tmp_path)
    assert load(tmp_path, choices=Choices("gbk")).classes == ["木箱", "油桶"]
    with pytest.raises(DatasetError, match="not ascii"):
        load(tmp_path, choices=Choices("ascii"))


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
