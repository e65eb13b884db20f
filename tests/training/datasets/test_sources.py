import shutil
import zipfile

import pytest

from model.errors import UserError
from tests.support import datasets
from tests.support.datasets import LABELS, labels_of, problems_of, put
from training.datasets.load import load, load_reviewed
from training.datasets.records import DatasetError


def test_a_zip_is_unpacked_once_and_named_after_its_file(tmp_path, cache):
    datasets.yolo(tmp_path / "source/export")
    path = tmp_path / "pets.zip"
    shutil.make_archive(tmp_path / "pets", "zip", tmp_path / "source")
    dataset = load(path)
    image = dataset.root / dataset.splits["val"][0].name
    written = image.stat().st_mtime_ns
    assert (labels_of(dataset), dataset.name, image.is_relative_to(cache)) == (LABELS, "pets", True)
    assert (load(path).root, image.stat().st_mtime_ns) == (dataset.root, written)
    put(path, path.read_bytes()[:-30])
    with pytest.raises(DatasetError, match="cannot be unpacked"):
        load(path)


@pytest.mark.parametrize("name", ["../a.txt", "x/../../a.txt", "..\\a.txt", "{}/a.txt"])
def test_a_zip_cannot_write_outside_its_folder(name, tmp_path, cache):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(name.format(tmp_path)), "x")
    with pytest.raises(DatasetError, match="outside its folder"):
        load(tmp_path / "a.zip")
    assert [*cache.rglob("*"), *tmp_path.glob("a.txt")] == []


def test_a_zip_that_expands_too_far_is_refused_unread(tmp_path, cache):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "x")
        archive.getinfo("a.txt").file_size = 2**30
    with pytest.raises(DatasetError, match="1,024 MiB in 1 files, past the limit of 256 MiB"):
        load(tmp_path / "a.zip")
    assert list(cache.rglob("*")) == []


def test_a_yaml_file_may_be_beside_its_data_or_apart(tmp_path):
    datasets.yolo(tmp_path / "pets")
    put(tmp_path / "configs/x.yaml", "path: ../pets\ntrain: train/images\nval: val/images\nnames: [cat, dog]")
    for path in ("pets/data.yaml", "configs/x.yaml"):
        dataset = load(tmp_path / path)
        assert (labels_of(dataset), problems_of(dataset), dataset.name) == (LABELS, [], "pets")


def test_one_label_file_gives_its_own_images_alone(tmp_path):
    datasets.coco(tmp_path)
    dataset = load(tmp_path / "annotations/instances_val2017.json", unlabelled="background")
    assert (labels_of(dataset), dataset.root) == ({"val/c": LABELS["val/c"]}, tmp_path)
    with pytest.raises(DatasetError, match="no label file"):
        load(tmp_path / "val2017/c.jpg")


def test_a_models_own_boxes_are_refused_unless_accepted_or_only_looked_at(tmp_path):
    datasets.voc_beside(tmp_path)
    put(tmp_path / "train/UNREVIEWED", "")
    with pytest.raises(UserError, match=r"train/UNREVIEWED.*labelling tool.*--accept-unreviewed"):
        load_reviewed(tmp_path)
    assert labels_of(load_reviewed(tmp_path, accept_unreviewed=True)) == LABELS
    assert problems_of(load(tmp_path)) == [("unreviewed", "train/UNREVIEWED", None)]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"fromat": "voc"}, "fromat='voc': There is no such keyword"),
        ({"format": "vox"}, "'vox' is no format. Choose one of: .*voc"),
        ({"format": ["voc", "coco"]}, "given 2 times"),
        ({"unlabelled": "use"}, "'skip' or 'background'"),
        ({"encoding": "klingon"}, "no known encoding"),
        ({"rename": "a=b"}, "rename='a=b'.*dictionary"),
        ({"data": None}, "must be a path"),
    ],
)
def test_a_bad_keyword_is_named(tmp_path, keywords, cause):
    with pytest.raises(UserError, match=cause):
        load(**{"data": tmp_path} | keywords)
