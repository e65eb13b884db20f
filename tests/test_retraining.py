"""From production back to production: serve, capture, correct the labels, train, shadow, go live."""

import json

import numpy as np
import pytest

from model.store import rollout
from model.store.versions import StoredModel
from tests.support import tiny
from tests.support.command import rcnn_serve
from tests.support.pictures import encode, picture
from tests.support.runs import Run, patches
from tests.support.service import Service, boxes_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

CORNERS = [(x, y) for x in (4, 30, 56, 82) for y in (4, 28, 52)]


def scene(x, y):
    return encode(picture(red=(x, y, x + 40, y + 40)))


def test_corrected_captures_train_the_next_live_version(spotter, tmp_path):
    store = StoredModel(tmp_path / "model-store")
    rollout.pin(store, store.publish(spotter))
    with Service(store.root, capture_dir=tmp_path / "captured", capture_share=1) as service:
        for count, corner in enumerate(CORNERS, 1):
            service.serving(1).detect(scene(*corner))
            wait_for(lambda n=count: service.metric("detector_captured_images_total", outcome="saved") == n, "capture")
        data = (tmp_path / "captured/detector").rename(tmp_path / "data")

        flags = ["--steps", 60, "--checkpoint-every", 60, "--learning-rate", 0.01]
        run = Run(tmp_path, "--trunk-weights", tiny.write_trunk(tmp_path / "trunk.safetensors"), *flags)
        assert "--accept-unreviewed" in run(status=1).output
        for file in list(data.glob("*.json")):
            labels = json.loads(file.read_text())
            (shape,) = labels["shapes"]
            # Captures have random names, which would decide the order of training.
            image = (data / labels["imagePath"]).rename(data / "{:.0f}-{:.0f}.png".format(*shape["points"][0]))
            corrected = labels | {"imagePath": image.name, "shapes": [shape | {"label": "brick"}]}
            file.rename(image.with_suffix(".json")).write_text(json.dumps(corrected))
        (data / "UNREVIEWED").unlink()
        assert "lacks classes of the live version 1: red" in run(status=3).output
        assert "Published version 2" in rcnn_serve("store", "add", "run/export", "--force", cwd=tmp_path).stdout

        assert rcnn_serve("store", "shadow", "2", "--share", "1", cwd=tmp_path).returncode == 0
        wait_for(lambda: (service.models()["shadow"] or {}).get("running"), "the shadow")
        assert service.detect(scene(30, 28)).json()["model_version"] == 1
        tally = wait_for(lambda: service.models()["shadow"]["agreement"]["classes"], "a comparison")
        assert (tally["red"]["lost"], tally["brick"]["gained"]) == (1, 1)

        assert rcnn_serve("store", "pin", "2", cwd=tmp_path).returncode == 0
        (result,) = service.serving(2).detect(scene(30, 28), max_detections=1).json()["results"]
    np.testing.assert_allclose(boxes_of(result)["brick"], (30, 28, 70, 68), atol=8)


def test_a_model_from_25_photos_is_followed_by_one_that_is_compared_on_new_photos_alone(tmp_path):
    for number, file in enumerate(sorted(patches(tmp_path / "all", train=57, val=1).glob("train/*.png"))):
        (folder := tmp_path / ("first" if number < 25 else "corrected")).mkdir(exist_ok=True)
        for each in (file, file.with_suffix(".xml")):
            each.rename(folder / each.name)
    trunk = tiny.write_trunk(tmp_path / "trunk.safetensors")
    run = Run(tmp_path, "--trunk-weights", trunk, "--data", "first", "--checkpoint-every", 60, "--learning-rate", 0.01)
    assert "Every image trains" in run("--steps", 1).output
    output = run("--data", "corrected", "--steps", 60).output
    assert ("15 photos that trained neither" in output, "Published version 2" in output) == (True, True), output
    first, second = (set(StoredModel(run.store).manifest(version).provenance.trained_on) for version in (1, 2))
    assert (first < second, len(second)) == (True, 57 - 15)
