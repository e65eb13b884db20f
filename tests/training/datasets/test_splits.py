import hashlib

import numpy as np
from PIL import Image

from tests.support import datasets
from tests.support.datasets import jpeg, problems_of, put, put_image, voc_xml
from tests.support.pictures import encode
from training.datasets import likeness
from training.datasets.load import load
from training.datasets.splits import as_released


def test_a_resized_and_re_encoded_copy_is_found_in_another_split(tmp_path):
    datasets.voc_beside(tmp_path)
    with Image.open(tmp_path / "train/a.jpg") as original:
        put(tmp_path / "val/copy.webp", encode(original.resize((120, 120)), "WEBP", quality=60))
    put(tmp_path / "val/copy.xml", voc_xml([], size=(120, 120)))
    dataset = load(tmp_path)
    assert problems_of(dataset) == [("duplicate", "val/copy.webp", None)]
    assert any("train/a.jpg" in problem.message for problem in dataset.problems)


def test_hashes_a_few_bits_apart_are_found_among_thousands():
    first = np.random.default_rng(0).integers(0, 256, (5000, 200), np.uint8)
    second = first[::50].copy()
    second[:, [0, 3, 7]] ^= 0x81
    found = likeness.twins(*([row.tobytes() for row in rows] for rows in (first, second)))
    assert found == {position: 50 * position for position in range(100)}


def test_roboflows_copies_stay_together_and_the_released_split_can_be_had(tmp_path):
    for photo in range(20):
        for copy in range(3):
            name = f"train/{photo}_jpg.rf.{photo * 3 + copy:032x}"
            put_image(tmp_path / f"{name}.jpg")
            put(tmp_path / f"{name}.xml", voc_xml([("cat", 1, 1, 9, 9)]))
    dataset = load(tmp_path)
    train, val = ({s.name.split(".")[0] for s in dataset.splits[split]} for split in ("train", "val"))
    assert train.isdisjoint(val)

    stems = sorted(path.stem for path in tmp_path.glob("train/*.jpg"))
    held_out = [s for s in stems if int(hashlib.sha256(jpeg(s)).hexdigest()[:8], 16) < 0.15 * 16**8]
    released = as_released(dataset).splits
    assert [sample.name[6:-4] for sample in released["val"]] == held_out
    assert [sample.name[6:-4] for sample in released["train"]] == [s for s in stems if s not in held_out]
