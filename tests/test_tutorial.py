"""The tutorial's commands, in its order. A small detector trains, and the spotter stands in for the default model."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from xml.etree import ElementTree

import httpx2
import pytest

from tests.support import tiny
from tests.support.command import rcnn_serve
from tests.support.runs import Run, finish, patches
from tests.support.service import Service, boxes_of
from tests.support.spotter import variant
from tests.support.waiting import ROOT

pytestmark = pytest.mark.slow

TEXT = (ROOT / "docs/tutorial.md").read_text()
INSTALLING = ["make install", ". .venv/bin/activate"]


def label(words, truth, count, folder):
    """What a person does on the page, through its routes: confirms `count` more photos, and presses Ctrl-C."""
    command = [sys.executable, "-m", "rcnn_serve", *words, "--no-browser"]
    variables = os.environ | {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(folder), "HF_HUB_OFFLINE": "1"}
    process = subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)
    try:
        address, token = next(
            filter(None, (re.search(r"(http://\S+/)#(\S+)", line) for line in process.stdout))
        ).groups()
        with httpx2.Client(base_url=f"{address}api", headers={"Authorization": f"Bearer {token}"}, timeout=60) as page:
            for photo in page.get("/photos?status=unlabelled").json()["photos"][:count]:
                boxes = ElementTree.parse((truth / photo["name"]).with_suffix(".xml")).iter("object")
                shapes = [
                    {"label": box.findtext("name"), "shape_type": "rectangle", "points": corners(box)} for box in boxes
                ]
                revision = page.post(f"/photos/{photo['id']}/open").json()["revision"]
                body = {"shapes": shapes, "revision": revision, "confirm": True}
                page.put(f"/photos/{photo['id']}", json=body).raise_for_status()
    finally:
        process.send_signal(signal.SIGINT)
        finish(process, (0, 130))


def corners(box):
    return [[float(box.findtext(f"bndbox/{axis}{end}")) for axis in "xy"] for end in ("min", "max")]


def test_it_leads_from_unlabelled_photos_to_a_better_model_in_the_service(spotter, tmp_path):
    truth = patches(tmp_path / "truth", ("nut", "washer"), train=58, val=1) / "train"
    (tmp_path / "photos").mkdir()
    for number, photo in enumerate(sorted(truth.glob("*.png"))):
        photo.rename(tmp_path / (f"photos/{photo.name}" if number else "new.jpg"))
    default = variant(spotter, tmp_path / "default", provenance={"origin": "bundled", "preset": "default"})
    small = ["--trunk-weights", tiny.write_trunk(tmp_path / "trunk.safetensors"), "--learning-rate", 0.01]
    run = Run(tmp_path, *small, "--checkpoint-every", 60, "--run-dir", "runs/photos-default")
    photos, steps, live = [25, 32], [1, 60], []

    lines = "".join(re.findall(r"```sh\n(.*?)```", TEXT, re.DOTALL)).splitlines()
    assert lines[:2] == INSTALLING
    with ExitStack() as stack:
        for line in lines[2:]:
            match shlex.split(line):
                case ["rcnn-serve", "serve"]:
                    service = stack.enter_context(Service(None, **serving(tmp_path, default))).serving(1)
                case ["rcnn-serve", "label", *words]:
                    label(["label", *words], truth, photos.pop(0), tmp_path)
                case ["rcnn-serve", "train", *words]:
                    output = run(*words, "--steps", steps.pop(0)).output
                    live.append(int(re.search(r"Published version (\d+)", output)[1]))
                    service.serving(live[-1])
                case ["rcnn-serve", *words]:
                    assert (done := rcnn_serve(*words, cwd=tmp_path)).returncode == 0, done.stderr
                    if "pin" in words[1]:
                        live.append(int(words[2]) if words[2:] else max(live))
                        service.serving(live[-1])
                case ["curl", *words]:
                    words[-1] = words[-1].replace("localhost:8000", service.url)
                    assert json.loads(subprocess.check_output(["curl", *words], cwd=tmp_path))["model_version"] == 2
                case _:
                    pytest.fail(f"This test cannot run: {line}")
        (result,) = service.detect((tmp_path / "new.jpg").read_bytes()).json()["results"]

    assert (live, boxes_of(result).keys()) == ([2, 3, 2, 3], {"nut", "washer"})
    assert "photos that trained neither" in output
    pages = re.findall(r"`([\w/-]+\.html)`", TEXT)
    assert [(tmp_path / page).is_file() for page in pages] == [True, True]


def serving(folder, default):
    return {"cwd": folder, "env": {"PYTHONPATH": str(ROOT)}, "default_model": None, "default_model_dir": default}
