import io
import itertools
import json
import multiprocessing
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

from model.imaging.inputs import Input
from model.inference.filtering import Filter
from model.inference.loading import load
from model.inference.streaming import predict_all
from model.store.manifest import verify
from rcnn_serve import Predictor, UserError
from tests.support.pictures import PNG, RED_BOX, as_stored, encode, picture
from tests.support.spotter import variant

THREE = picture(red=(0, 0, 10, 10), green=(20, 20, 40, 40), blue=(50, 50, 80, 80))


@pytest.fixture(scope="module")
def predictor(spotter):
    return Predictor(spotter)


def test_every_kind_of_input_gives_the_upright_box(predictor, tmp_path):
    stored, exif = as_stored(picture(), 6)
    (tmp_path / "a.png").write_bytes(turned := encode(stored, exif=exif))
    clear = picture().convert("RGBA")
    clear.paste((0, 255, 0, 0), (100, 0, 120, 20))  # green, but transparent
    inputs = [tmp_path / "a.png", str(tmp_path / "a.png"), turned, Image.open(io.BytesIO(turned)), clear]
    for result in [*predictor(inputs), predictor(np.asarray(picture()))]:
        assert (result.boxes.tolist(), result.labels, result.width) == ([list(RED_BOX)], ["red"], 128)
        assert (result.boxes.dtype, result.scores.dtype) == (np.float32, np.float32)
    assert predictor([]) == []


def test_the_filters_and_an_empty_result(predictor):
    assert predictor(THREE).labels == ["red", "green"]
    assert predictor(THREE, threshold=0).labels == predictor.classes == ["red", "green", "blue"]
    assert predictor(THREE, 0, labels="blue").labels == ["blue"]
    assert predictor(THREE, max_detections=1).labels == ["red"]
    nothing = predictor(THREE, threshold=1)
    assert (nothing.boxes.shape, nothing.to_dict()["detections"]) == ((0, 4), [])


def test_a_drawing_shows_the_image_as_it_was_when_detected(predictor):
    pixels = np.array(picture())
    result = predictor(pixels)
    pixels[:] = 0
    drawn = result.draw()
    assert [drawn.getpixel(point) for point in ((20, 35), (40, 35), (100, 80))] == [
        (0xD7, 0x26, 0x3D),
        (255, 0, 0),
        (128, 128, 128),
    ]


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ("missing.jpg", {}, "missing.jpg cannot be read: No such file"),
        ([PNG, PNG[:60]], {}, r"images\[1\] is truncated"),
        (np.zeros((3, 96, 128), np.uint8), {}, r"uint8 \[3, 96, 128\]"),
        (np.zeros((96, 128, 3)), {}, "float64"),
        (np.zeros((0, 128, 3), np.uint8), {}, "no pixels"),
        (None, {}, "image is None"),
        (Image.open(io.BytesIO(PNG[:-60])), {}, "image is truncated"),
        (PNG, {"threshold": 50}, "from 0 to 1"),
        (PNG, {"labels": ["cat"]}, "no class 'cat'"),
    ],
    ids=range(9),
)
def test_bad_input_is_named(predictor, image, options, message):
    with pytest.raises(UserError, match=message):
        predictor(image, **options)


def test_the_choices_reach_the_loader(spotter):
    with pytest.raises(UserError, match="no int8 graph"):
        Predictor(spotter, precision="int8")
    with pytest.raises(UserError, match="'cuda' is none of auto, cpu, gpu"):
        Predictor(spotter, device="cuda")


def test_images_share_batches_keep_their_order_and_are_read_only_a_little_ahead(spotter):
    manifest, batches, numbers = verify(spotter), [], itertools.count()
    real = load(spotter, manifest)
    loaded = replace(real, gpu="any", backend=lambda p, sizes: batches.append(p.shape) or real.backend(p, sizes))
    endless = (Input("", picture((128, 96) if n % 2 else (96, 128), red=(n, 0, n + 9, 9))) for n in numbers)
    results = itertools.islice(predict_all(loaded, manifest, endless, Filter()), 16)
    assert [result.boxes[0, 0] for _, result in results] == list(range(16))
    assert batches == [(4, 128, 96, 3), (4, 96, 128, 3)] * 2
    assert next(numbers) == 16 + 8


def test_labels_choose_boxes_as_an_array_does_and_are_still_a_list(predictor):
    result = predictor(THREE, 0)
    assert result.boxes[result.labels == "green"].tolist() == [[20, 20, 40, 40]]
    assert (result.labels[result.labels != "green"], result.labels[-1]) == (["red", "blue"], "blue")
    assert (json.dumps(result.labels[:1]), result.labels + ["x"], result.labels != ["red"]) == (  # noqa: RUF005
        '["red"]',
        ["red", "green", "blue", "x"],
        True,
    )
    nothing = predictor(THREE, 1)
    assert (nothing.boxes[nothing.labels == "red"].shape, bool(nothing.labels)) == ((0, 4), False)


def test_a_class_may_be_chosen_by_its_position(predictor):
    assert [predictor(THREE, 0, labels=each).labels for each in (0, [2, "red"], np.array([1]))] == [
        ["red"],
        ["red", "blue"],
        ["green"],
    ]
    for wrong in ([3], [-1], [None], [0.5], True):
        with pytest.raises(UserError, match="no class name, and no position from 0 to 2"):
            predictor(THREE, labels=wrong)


def test_a_dict_sets_the_threshold_of_each_class(predictor):
    assert predictor(THREE, {"red": 0.95, "Blue": 0}).labels == ["green", "blue"]
    assert predictor(THREE, {"green": 0, None: 1}).labels == ["green"]
    assert [result.labels for result in predictor.stream([THREE], {"red": 0.95})] == [["green"]]
    with pytest.raises(UserError, match="no class 'cat'"):
        predictor.stream([], {"cat": 0.5})


@pytest.mark.parametrize("labels", [[], (), set(), np.array([], int), ""])
def test_no_labels_keep_no_class(predictor, labels):
    assert len(predictor(THREE, labels=labels)) == 0
    assert [len(result) for result in predictor.stream([THREE] * 4, labels=labels, track=True)] == [0] * 4


def test_in_asks_for_a_class_and_a_loop_gives_each_detection(predictor):
    result = predictor(THREE)
    assert [name in result for name in ("red", "Green", "blue", "cat")] == [True, True, False, False]
    assert [found.labels for found in result] == [["red"], ["green"]]
    with pytest.raises(UserError, match="takes a class name, not 0"):
        _ = 0 in result


def test_a_tiff_of_several_pages_is_refused_where_one_result_would_stand_for_it(predictor, tmp_path):
    picture().save(path := tmp_path / "a.tif", save_all=True, append_images=[THREE])
    for image in (path, [str(path)], path.read_bytes()):
        with pytest.raises(UserError, match=r"has 2 pages.*Predictor\.stream"):
            predictor(image)
    with pytest.raises(UserError, match="has 2 pages"):
        next(predictor.stream([path]))
    assert [len(result) for result in predictor.stream(path)] == [1, 2]
    with Image.open(path) as pages:
        pages.seek(1)
        assert len(predictor(pages)) == 2


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_so_is_an_animation(predictor, tmp_path, suffix):
    picture().save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=[THREE], lossless=True)
    for image in (path, [str(path)], path.read_bytes()):
        with pytest.raises(UserError, match="is an animation"):
            predictor(image)
    with Image.open(path) as frames:
        assert len(predictor(frames)) == 1
        assert [len(result) for result in predictor.stream(ImageSequence.Iterator(frames), skip_still=False)] == [1, 2]
    picture().save(path)
    assert len(predictor(path)) == 1


def test_a_pool_of_processes_gives_what_the_predictor_does(predictor, tmp_path):
    THREE.save(tmp_path / "a.png")
    images = [tmp_path / "a.png", PNG, THREE]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.map(predictor, images)
    assert [result.to_dict() for result in results] == [predictor(image).to_dict() for image in images]
    assert results[0].draw() == predictor(THREE).draw()


def test_a_pickled_predictor_keeps_its_options_and_never_answers_with_another_model(spotter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(spotter, "model")
    small, plain = Predictor("model", image_size=64), pickle.dumps(Predictor("model"))
    monkeypatch.chdir(spotter)
    assert pickle.loads(pickle.dumps(small))(THREE).to_dict() == small(THREE).to_dict()
    shutil.rmtree(tmp_path / "model")
    variant(spotter, tmp_path / "model", classes=["a", "b", "c"])
    copy = pickle.loads(plain)
    with pytest.raises(UserError, match="no longer holds the model"):
        copy(THREE)


def test_a_grey_array_may_have_one_channel(predictor):
    grey = np.asarray(picture().convert("L"))
    assert predictor(grey[..., None]).draw() == predictor(grey).draw()


def test_a_stream_of_nothing_is_refused(predictor):
    with pytest.raises(UserError, match="source is NoneType"):
        predictor.stream(None)


def test_a_result_never_shows_another_picture_than_its_own(predictor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    picture().save("a.bmp")
    results = [predictor("a.bmp"), *predictor.stream("a.bmp"), [*predictor.stream(["a.bmp"] * 4, track=True)][-1]]
    monkeypatch.chdir(tmp_path.parent)
    assert [result.crops()[0].getpixel((5, 5)) for result in results] == [(255, 0, 0)] * 3
    THREE.save(tmp_path / "a.bmp")
    for use in (use for result in results for use in (result.draw, result["red"].crops)):
        with pytest.raises(UserError, match=r"^a\.bmp has changed since it was searched"):
            use()
