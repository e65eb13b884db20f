"""Capture as the service uses it: offer images, then look at the folder."""

import errno
import json
import os
import queue
import random
import shutil
import threading
from argparse import ArgumentParser
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from app.capture import dataset, folder, labelme, recorder, sampling
from app.capture.recorder import Capture
from model.config import DetectorConfig
from model.errors import UserError
from model.imaging import images
from model.imaging.detections import Detections
from model.store.manifest import Description, Provenance
from tests.support.pictures import RED_BOX, as_stored, encode, picture
from training.datasets.arguments import add_data_arguments, dataset_from

MODEL = Description(
    classes=["red", "grün"],
    config=DetectorConfig(),
    threshold=0.5,
    class_thresholds={"grün": 0.25},
    provenance=Provenance(origin="trained", preset="default"),
)
EACH = 3 * 4096  # on disk, for a small image with its labels and its record


def found(*rows):
    """From (box, score, class)."""
    boxes, scores, classes = zip(*rows, strict=True) if rows else ((), (), ())
    return Detections(np.float32(boxes).reshape(-1, 4), np.float32(scores), np.int32(classes))


SURE, UNSURE = found((RED_BOX, 0.9, 0)), found((RED_BOX, 0.51, 0))


def scene(seed, size=(128, 96)):
    blocks = np.random.default_rng(seed).integers(30, 220, (6, 8, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


@pytest.fixture
def start(tmp_path):
    """Starts a capture, and gives a function that offers an image and waits for its outcome."""
    captures = []

    def start(images=100):
        outcomes = queue.Queue()
        captures.append(capture := Capture(tmp_path, images * EACH, share=1, count=outcomes.put, duty=1))

        def offer(image, detections=SURE, model="detector", version=1, disagreement=0):
            data = encode(scene(image)) if isinstance(image, int) else image
            capture.offer(data, detections, model, version, MODEL, disagreement)
            return outcomes.get(timeout=60)

        offer.close = capture.close
        return offer

    yield start
    for capture in captures:
        capture.close()


def versions(path):
    """The tests tell images apart by the version that they were offered with."""
    return sorted(int(file.stem.split("-")[2][1:]) for file in path.glob("*.png"))


def read(*flags):
    add_data_arguments(parser := ArgumentParser())
    return dataset_from(parser.parse_args(map(str, flags)))


def test_training_reads_the_boxes_of_a_plain_detect_but_only_once_they_are_accepted(start, tmp_path):
    offer = start()
    for seed in range(4):
        offer(seed, found((RED_BOX, 0.9, 0), ((1, 2, 30, 40), 0.4, 0), ((70.5, 50, 120, 90), 0.3, 1)))
    assert offer(4, found()) == "saved"
    root = tmp_path / "detector"
    assert "model-labelled" in (root / "UNREVIEWED").read_text()
    with pytest.raises(UserError, match="--accept-unreviewed"):
        read("--data", root)
    data = read("--data", root, "--accept-unreviewed")
    samples = [sample for split in data.splits.values() for sample in split]
    assert sorted(len(sample.boxes) for sample in samples) == [0, 2, 2, 2, 2]
    labelled = {
        (data.classes[c], tuple(box)) for s in samples for c, box in zip(s.classes, s.boxes.tolist(), strict=True)
    }
    assert labelled == {("red", RED_BOX), ("grün", (70.5, 50, 120, 90))}


@pytest.mark.parametrize(
    ("kind", "orientation", "suffix"),
    [("JPEG", 6, ".jpg"), ("JPEG", 2, ".jpg"), ("WEBP", 3, ".jpg"), ("AVIF", 1, ".jpg"), ("TIFF", 8, ".png")],
)
def test_an_image_is_saved_upright_at_full_size_in_a_format_that_every_tool_shows(
    start, tmp_path, kind, orientation, suffix
):
    stored, exif = as_stored(picture((640, 480)), orientation)
    assert start()(encode(stored, kind, exif=exif)) == "saved"
    (file,) = tmp_path.glob("detector/*.json")
    labels = json.loads(file.read_text())
    assert (labels["imagePath"], labels["imageWidth"], labels["imageHeight"]) == (file.stem + suffix, 640, 480)
    with Image.open(file.with_suffix(suffix)) as image:
        assert (image.size, dict(image.getexif())) == ((640, 480), {})
        assert image.getpixel((40, 25)) == pytest.approx((255, 0, 0), abs=20)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", [1, 3])
def test_only_the_pixels_are_saved(start, tmp_path, kind, orientation):
    stored, exif = as_stored(scene(0), orientation)
    exif[ExifTags.Base.Artist] = "SECRET"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "SECRET", ExifTags.GPS.GPSLatitude: (51, 30, 0)}
    (texts := PngInfo()).add_text("Location", "SECRET")
    metadata = {"exif": exif.tobytes(), "xmp": b"SECRET", "comment": b"SECRET", "icc_profile": b"SECRET"}
    data = encode(stored, kind, pnginfo=texts, **metadata) + b"SECRET"
    assert start()(data) == "saved"
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    with Image.open(next(tmp_path.glob("detector/2*g"))) as saved:
        assert dict(saved.getexif()) == {}
        assert np.abs(np.asarray(saved, int) - np.asarray(images.decode(data).pixels)).mean() < 3


def test_only_the_owner_can_read_what_is_captured(start, tmp_path):
    (old := tmp_path / "cards/.capture-cards").mkdir(parents=True)
    old.parent.chmod(0o755)
    assert start()(0) == "saved"
    paths = [old.parent, tmp_path / "detector", *tmp_path.glob("detector/2*")]
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o700, 0o600, 0o600]


def test_a_fixed_cameras_frames_are_repeats_until_something_appears(start):
    def frame(second, light=0, visitor=None):
        noise = np.random.default_rng(second).normal(light, 5, (480, 640, 3))
        image = Image.fromarray((np.asarray(scene(0, (640, 480))) + noise).clip(0, 255).astype(np.uint8))
        ImageDraw.Draw(image).text((5, 5), f"12:00:{second:02d}", "white", font_size=20)
        if visitor:
            ImageDraw.Draw(image).rectangle(visitor, "black")
        return encode(image, "JPEG")

    offer, small = start(), (300, 300, 310, 320)
    assert offer(frame(0), found((RED_BOX, 0.45, 0))) == "saved"
    assert offer(frame(1), found((RED_BOX, 0.55, 0))) == "repeat"
    assert offer(frame(28, light=20), found()) == "repeat"
    assert offer(frame(3, visitor=small), found((small, 0.9, 0))) == "saved"
    assert offer(frame(4, visitor=(100, 100, 220, 400)), found()) == "saved"  # one that the model missed
    offer.close()
    assert start()(frame(5)) == "repeat"


def test_uncertain_and_disputed_images_are_sampled_more_often(tmp_path, monkeypatch):
    sampled = Counter()
    monkeypatch.setattr(recorder, "random", random.Random(0))
    monkeypatch.setattr(sampling.Backlog, "put", lambda _, rank, candidate: sampled.update([candidate.model]) or 0)
    capture = Capture(tmp_path, EACH, share=0.02)
    cases = {"sure": (SURE, 0), "empty": (found(), 0), "doubt": (found((RED_BOX, 0.25, 1)), 0), "dispute": (SURE, 1)}
    for name, (detections, disagreement) in [*cases.items()] * 2000:
        capture.offer(b"", detections, name, 1, MODEL, disagreement)
    capture.close()
    assert dict(sampled) == pytest.approx({"sure": 40, "empty": 40, "doubt": 400, "dispute": 840}, rel=0.1, abs=20)


def test_the_limit_holds_across_restarts_and_ordinary_old_images_go_first(start, tmp_path):
    offer = start(images=3)
    offer(1, UNSURE, version=1)
    assert [offer(n, version=n) for n in (2, 3, 4)] == ["saved"] * 3
    assert versions(tmp_path / "detector") == [1, 3, 4]
    offer.close()
    offer = start(images=3)
    offer(5, version=5, disagreement=0.5)
    assert versions(tmp_path / "detector") == [1, 4, 5]
    offer(6, UNSURE, version=6)
    assert offer(7, version=7) == "full"
    offer.close()
    start(images=1).close()
    assert versions(tmp_path / "detector") == [5]
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 4


def test_an_old_uncertain_image_gives_way_in_the_end(start, tmp_path, monkeypatch):
    offer, clock = start(images=1), recorder.time
    offer(1, UNSURE, version=1)
    monkeypatch.setattr(recorder, "time", SimpleNamespace(**vars(clock) | {"time": lambda: clock.time() + 4 * 86_400}))
    offer(2, version=2)
    assert versions(tmp_path / "detector") == [2]


def test_replicas_share_the_limit_and_the_number_of_images_has_one_too(start, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "MAX_IMAGES", 3)
    replicas = [start(), start()]
    for n in range(6):
        replicas[n % 2](n, version=n)
    assert versions(tmp_path / "detector") == [3, 4, 5]


def test_models_are_kept_apart_and_a_busy_one_does_not_oust_another(start, tmp_path):
    offer = start(images=4)
    assert [offer(n, model="cards", version=n) for n in range(2)] == ["saved"] * 2
    assert [offer(n, UNSURE, version=n) for n in range(6)] == ["saved"] * 6
    assert (versions(tmp_path / "cards"), versions(tmp_path / "detector")) == ([0, 1], [4, 5])
    assert offer(9, model="../elsewhere") == "failed"


@pytest.mark.parametrize(
    "review",
    [
        lambda labels: labels.write_text(labels.read_text().replace('"red"', '"rod"')),
        lambda labels: labels.with_suffix(".xml").write_text("<annotation/>"),
        lambda labels: labels.with_suffix(".png").write_bytes(encode(picture())),
        lambda labels: labels.with_name("UNREVIEWED").unlink(),
    ],
    ids=["corrected", "labelled in another format", "retouched", "accepted"],
)
def test_what_a_user_made_or_reviewed_is_never_deleted(start, tmp_path, review):
    offer, root = start(images=2), tmp_path / "detector"
    offer(0, version=0)
    review(next(root.glob("*.json")))
    for mine in (root / "20200101-000000-v1-00000000.jpg", tmp_path / "notes.txt"):
        mine.write_bytes(b"mine" * EACH)
    before = {file: file.read_bytes() for file in [*root.glob("2*"), tmp_path / "notes.txt"]}
    assert [offer(n, version=n) for n in (1, 2, 3)] == ["saved"] * 3
    assert versions(root) == [0, 3]
    assert (root / "UNREVIEWED").exists()
    offer.close()
    assert start(images=0)(4) == "full"
    assert {file: file.read_bytes() for file in before} == before


def test_a_folder_that_is_moved_away_is_left_alone_and_started_again(start, tmp_path):
    offer = start(images=1)
    offer(0, UNSURE, version=0)
    batch = (tmp_path / "detector").rename(tmp_path / "batch-1")
    assert offer(1, version=1) == "saved"
    assert (versions(batch), versions(tmp_path / "detector")) == ([0], [1])
    shutil.rmtree(tmp_path)
    assert offer(2) == "saved"
    assert (tmp_path / "detector/UNREVIEWED").exists()


def test_what_a_crash_left_is_cleared(start, tmp_path):
    (records := tmp_path / "detector/.capture-detector").mkdir(parents=True)
    old, fresh = [records / "a.record", records.parent / ".partial-0"], records.parent / ".partial-1"
    fresh.touch()
    for file in old:
        file.touch()
        os.utime(file, (0, 0))
    start().close()
    assert [file.exists() for file in (*old, fresh)] == [False, False, True]


def test_a_full_disk_leaves_no_part_of_an_image_warns_once_and_passes(start, tmp_path, monkeypatch, caplog):
    offer, write = start(), dataset.write_atomically

    def fill_up(path, content):
        if path.suffix == ".json":
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(dataset, "write_atomically", fill_up)
        assert [offer(0), offer(1)] == ["failed"] * 2
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=50 << 20))
        assert offer(0) == "failed"
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["UNREVIEWED"]
    assert caplog.text.count("No space left") == 1
    assert offer(0) == "saved"


def test_a_hung_disk_holds_up_no_offer_and_few_images_wait(tmp_path, monkeypatch):
    disk, outcomes = threading.Event(), []
    monkeypatch.setattr(folder.CaptureFolder, "trim", lambda _: disk.wait())
    capture = Capture(tmp_path, 100 * EACH, share=1, count=outcomes.append)
    for seed in range(20):
        capture.offer(encode(scene(seed)), SURE, "detector", 1, MODEL)
    assert outcomes == ["busy"] * 12
    monkeypatch.setattr(recorder, "CLOSING_SECONDS", 60)
    disk.set()
    capture.close()
    assert outcomes[12:] == ["saved"] * 8


def test_the_backlog_drops_its_worst_to_stay_within_its_memory():
    backlog, data = sampling.Backlog(), bytes(12 << 20)
    assert [backlog.put(rank, SimpleNamespace(data=data, rank=rank)) for rank in (2, 3, 1)] == [0, 0, 1]
    backlog.close()
    assert [each.rank for each in iter(backlog.take, None)] == [1, 2]


def test_images_that_cannot_be_kept_stop_nothing(start, tmp_path, monkeypatch):
    offer = start()
    assert offer(b"not an image") == "failed"
    assert offer(bytes(33 << 20)) == "too_large"
    monkeypatch.setattr(labelme, "MAX_DECODING_BYTES", 1000)
    assert offer(0) == "too_large"
    monkeypatch.undo()
    assert offer(0) == "saved"


def test_a_folder_that_cannot_be_made_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"capture folder.*is a file, not a folder.*--capture-dir"):
        Capture(tmp_path / "file/capture", EACH, 1)
