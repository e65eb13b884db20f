import hashlib
import itertools
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support import datasets
from tests.support.datasets import LABELS, jpeg, labels_of, problems_of, put, put_image, voc_xml
from tests.support.pictures import encode
from training.datasets import holdout, likeness
from training.datasets.load import load
from training.datasets.records import Sample
from training.datasets.split_names import SplitNames


def test_a_resized_and_re_encoded_copy_stays_in_train_only(tmp_path):
    datasets.voc_beside(tmp_path)
    with Image.open(tmp_path / "train/a.jpg") as original:
        put(tmp_path / "val/copy.webp", encode(original.resize((120, 120)), "WEBP", quality=60))
    put(tmp_path / "val/copy.xml", voc_xml([], size=(120, 120)))
    dataset = load(tmp_path)
    assert problems_of(dataset) == [("duplicate", "val/copy.webp", None)]
    assert any("train/a.jpg" in problem.message for problem in dataset.problems)
    assert labels_of(dataset) == LABELS


def test_another_frame_of_a_fixed_camera_is_reported_and_kept(tmp_path):
    datasets.voc_beside(tmp_path)
    with Image.open(tmp_path / "train/a.jpg") as frame:
        frame.paste(tuple((value + 128) % 256 for value in frame.getpixel((100, 50))), (96, 48, 104, 53))
        put(tmp_path / "val/later.jpg", encode(frame, "JPEG"))
    put(tmp_path / "val/later.xml", voc_xml([]))
    dataset = load(tmp_path)
    assert (problems_of(dataset), labels_of(dataset)) == (
        [("duplicate", "val/later.jpg", None)],
        LABELS | {"val/later": []},
    )


def test_a_validation_split_that_repeats_train_gives_way_to_held_out_photos(tmp_path):
    datasets.voc_beside(tmp_path, {f"train/{n}": LABELS["train/a"] for n in range(10)})
    shutil.copytree(tmp_path / "train", tmp_path / "val")
    dataset = holdout.with_validation(load(tmp_path))
    assert sorted(name[-1] for name in labels_of(dataset)) == list("0123456789")
    assert {sample.name for sample in dataset.splits["val"]} == dataset.held_out


def test_a_held_out_split_holds_no_resized_copy_of_a_training_photo(tmp_path):
    datasets.voc_beside(tmp_path, {f"all/{n}": LABELS["train/b"] for n in range(16)})
    for number in range(8):
        put(tmp_path / f"all/{number}.small.jpg", jpeg(str(number), (160, 80)))
        put(tmp_path / f"all/{number}.small.xml", voc_xml([], size=(160, 80)))
    splits = holdout.with_validation(load(tmp_path)).splits
    train, val = ({sample.name.split(".")[0] for sample in splits[split]} for split in ("train", "val"))
    assert (train & val, len(splits["train"]) + len(splits["val"])) == (set(), 24)


def photo(name, classes, lot=None):
    digest = hashlib.sha256(name.encode()).hexdigest()
    digest = digest if lot is None else f"{int(lot * 16**8):08x}{digest[8:]}"
    return Sample(name, digest, 9, 9, np.zeros((len(classes), 4)), np.int32(classes), np.zeros(len(classes), np.uint8))


def classes_on_each_side(samples):
    held = holdout.hold_out(samples)
    return [{k for s in samples if (s.name in held) == side for k in s.classes.tolist()} for side in (False, True)]


@pytest.mark.parametrize("count", [8, 12, 30, 200])
def test_every_class_is_on_both_sides_and_one_with_a_single_photo_is_trained_on(count):
    for seed in range(5):
        samples = [photo(f"{seed}-{n}", [n % 4]) for n in range(count)] + [photo("only", [0, 4], lot=0)]
        assert classes_on_each_side(samples) == [{0, 1, 2, 3, 4}, {0, 1, 2, 3}]


def test_no_class_loses_its_last_training_photo_to_another_class():
    chain = [photo("a", [0], 0.01), photo("b", [0, 1], 0.5), photo("c", [1, 2], 0.6), photo("d", [2], 0.02)]
    assert classes_on_each_side(chain + [photo(str(n), [], 0.9) for n in range(6)])[0] == {0, 1, 2}


@pytest.mark.parametrize(("lowest", "step", "expected"), [(0.5, 0.01, 3), (0.149, 0.01, 3), (0, 0.001, 9)])
def test_chance_makes_validation_neither_tiny_nor_half_of_thirty_photos(lowest, step, expected):
    samples = [photo(str(n), [0], lowest + n * step) for n in range(30)]
    assert holdout.hold_out(samples) == {str(n) for n in range(expected)}


def test_a_photo_that_is_added_moves_few_others():
    samples = [photo(str(n), [n % 4]) for n in range(120)]
    sides = [holdout.hold_out(samples[:count]) for count in range(12, 121)]
    moved = [(a ^ b) - {str(added)} for added, (a, b) in enumerate(itertools.pairwise(sides), 12)]
    assert max(map(len, moved)) <= 2


def test_in_a_large_dataset_each_photos_content_alone_decides():
    samples = [photo(str(n), [n % 4]) for n in range(400)]
    assert holdout.hold_out(samples) == {s.name for s in samples if int(s.digest[:8], 16) < 0.15 * 16**8}


@pytest.mark.parametrize(
    ("path", "others", "split"),
    [
        ("test_tubes", "flasks", None),
        ("test_tubes", "train val", None),
        ("blood test", "train_station valid_tickets", None),
        ("valid_tickets", "train", None),
        ("val/test_tubes", "train", "val"),
        ("test2017", "", "test"),
        ("Test Images", "", "test"),
        ("valdata", "traindata", "val"),
        ("testset", "", "test"),
        ("TrainImages", "", "train"),
        ("PetsVal", "PetsTrain", "val"),
        ("VOCtest_06-Nov-2007", "VOCtrainval_06-Nov-2007", "test"),
        ("eval", "train", "val"),
        ("valves", "train", None),
        ("contest", "train", None),
        ("TestTubes", "train", None),
        ("val_small", "train", "val"),
        ("pets_test", "pets_train", "test"),
        ("VisDrone2019-DET-test-dev", "VisDrone2019-DET-train", "test"),
    ],
)
def test_a_folder_is_a_split_only_if_that_is_all_that_its_name_says(path, others, split):
    assert SplitNames([*path.split("/"), *others.split()]).of(f"{path}/a.jpg") == split


def test_test_tubes_are_trained_on(tmp_path):
    datasets.voc_beside(tmp_path, LABELS | {"test_tubes/d": []})
    dataset = load(tmp_path)
    assert (labels_of(dataset), problems_of(dataset)) == (
        LABELS | {"train/d": []},
        [("split-name", "test_tubes", None)],
    )


def test_valdata_is_validation(tmp_path):
    datasets.yolo(tmp_path, layout="{split}data", names=None)
    assert labels_of(load(tmp_path)) == LABELS


def test_hashes_a_few_bits_apart_are_found_among_thousands():
    first = np.random.default_rng(0).integers(0, 256, (5000, 200), np.uint8)
    second = first[::50].copy()
    second[:, [0, 3, 7]] ^= 0x81
    found = likeness.twins(*([row.tobytes() for row in rows] for rows in (first, second)))
    assert found == {position: 50 * position for position in range(100)}


def test_roboflows_copies_stay_together(tmp_path):
    for photo in range(20):
        for copy in range(3):
            name = f"train/{photo}_jpg.rf.{photo * 3 + copy:032x}"
            put_image(tmp_path / f"{name}.jpg")
            put(tmp_path / f"{name}.xml", voc_xml([("cat", 1, 1, 9, 9)]))
    dataset = holdout.with_validation(load(tmp_path))
    train, val = ({s.name.split(".")[0] for s in dataset.splits[split]} for split in ("train", "val"))
    assert train.isdisjoint(val)
