"""`label`, `pick` and `audit` as real processes, with the default model's weights, on generated shapes."""

import json
import os
import signal
import subprocess
from pathlib import Path

import httpx2
import numpy as np
import pytest

from model import children
from model.network import dinov2
from rcnn_serve.label import shapes
from tests.support.command import rcnn_serve
from tests.support.hub import fetched
from tests.support.labelling import box
from tests.support.waiting import wait_for
from training.curation.edits import edits
from training.datasets.demo import draw_shapes

pytestmark = pytest.mark.slow


@pytest.fixture
def truth(tmp_path, trunk_file):
    """The shapes of each photo in `photos`."""
    fetched(dinov2.WEIGHTS)
    (tmp_path / "photos").mkdir()
    random, drawn = np.random.default_rng(0), {}
    for name in (f"{number}.png" for number in range(9)):
        image, labels = draw_shapes(random, 128, 96)
        image.save(tmp_path / "photos" / name)
        drawn[name] = [box("shape", *corners) for _, corners in labels]
    return drawn


def test_label_learns_from_the_first_photo_and_leaves_no_process_when_killed(tmp_path, truth):
    command = children.command("rcnn_serve", "label", tmp_path / "photos", "--no-browser")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, token = next(line.split()[-1] for line in process.stdout if "http://" in line).split("#")
            assert "open in another" in rcnn_serve("label", "photos", cwd=tmp_path).stderr
            with httpx2.Client(base_url=f"{url}api", headers={"Authorization": f"Bearer {token}"}, timeout=60) as http:
                first = http.post(f"/photos/{http.get('/photos/first').json()['id']}/open").json()
                body = {"shapes": truth[first["name"]], "revision": first["revision"], "confirm": True}
                following = http.put(f"/photos/{first['id']}", json=body).json()["next"]
                second = http.post(f"/photos/{following}/open").json()

                def suggestions():
                    state = http.get(f"/state?photo={second['id']}").json()
                    assert state["learner"]["state"] != "stopped", state
                    return state["outlook"]["suggestions"]

                found = wait_for(suggestions, seconds=600)
        finally:
            os.kill(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)  # the learner shares this stderr, which closes only when it has ended too
    assert edits(shapes.boxes_of(found), shapes.boxes_of(truth[second["name"]])).kept >= 1
    assert [path.stem for path in (tmp_path / "photos").glob("*.json")] == [Path(first["name"]).stem]


def test_pick_leaves_out_copies_and_damaged_files_and_takes_frames_from_a_video(tmp_path, truth):
    from PIL import Image

    from tests.support import clips

    photos = tmp_path / "photos"
    for name in list(truth)[3:]:
        (photos / name).rename(tmp_path / name)
    Image.open(photos / "0.png").resize((256, 192)).save(photos / "0-again.jpg", quality=90)
    (photos / "broken.jpg").write_bytes(b"\xff\xd8")
    clips.clip(photos / "clip.mp4", [Image.open(tmp_path / f"{3 + n // 20}.png") for n in range(40)])
    assert "Name a folder for them with --out" in rcnn_serve("pick", "photos", "--count=9", cwd=tmp_path).stderr

    done = rcnn_serve("pick", "photos", "--count=9", "--out=chosen", cwd=tmp_path)
    lines = done.stdout.splitlines()
    assert sorted(Path(line).name[0] for line in lines) == list("012cc"), done.stderr
    assert all((tmp_path / line).is_file() for line in lines)
    assert "broken.jpg" in done.stderr and "Only 5 of the 9" in done.stderr


def test_audit_finds_a_removed_box_and_changes_no_file(tmp_path, truth):
    photos, spoilt = tmp_path / "photos", max(truth, key=lambda name: len(truth[name]))
    (xmin, ymin), _ = truth[spoilt].pop()["points"]
    for name, drawn in truth.items():
        (photos / name).with_suffix(".json").write_text(json.dumps({"shapes": drawn}))
    before = {path: path.read_bytes() for path in photos.iterdir()}

    done = rcnn_serve("audit", "--data=photos", "--out=out", "--steps=60", "--image-size=128", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    worst = json.loads(done.stdout.splitlines()[0])
    assert (worst["image"], worst["kind"], worst["suggested"]) == (f"photos/{spoilt}", "missing", "shape")
    assert (worst["box"]["xmin"], worst["box"]["ymin"]) == pytest.approx((xmin, ymin), abs=6)
    assert spoilt in (tmp_path / "out/audit.html").read_text()
    assert {path: path.read_bytes() for path in photos.iterdir()} == before
