"""An empty store, and the model that ships with the package."""

import json
import re
import shlex
import subprocess

import pytest
import safetensors.numpy

from model import bundled, pretrained
from model.errors import UserError
from model.files import sha256
from model.network.dinov2 import WEIGHTS as DINOV2
from model.presets import DETR_TRUNK
from tests.support.hub import fetched
from tests.support.service import Service
from tests.support.waiting import ROOT

OFFLINE = {"HF_HUB_OFFLINE": "1"}


def test_the_bundle_is_small_half_precision_and_holds_nothing_of_the_trunk():
    tensors = safetensors.numpy.load_file(bundled.HEADS)
    assert bundled.HEADS.stat().st_size <= 15e6
    assert {(name.split(".")[0], value.dtype.name) for name, value in tensors.items()} == {
        (part, "float16") for part in ("neck", "rpn", "head")
    }


def test_the_readmes_calls_on_an_empty_store_with_a_supplied_trunk_and_no_network(trunk_file, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(trunk_file)
    (tmp_path / "model").symlink_to(ROOT / "model")
    environment = OFFLINE | {"HF_HUB_CACHE": str(tmp_path / "hub"), "DETECTOR_WEIGHTS_DIR": str(tmp_path)}
    readme = (ROOT / "README.md").read_text()
    calls = re.findall(r"^curl .*", readme, re.MULTILINE)
    (tmp_path / "store").mkdir()
    with Service(tmp_path / "store", default_model=None, env=environment, precision="float32") as service:
        service.logged("Building the default model")
        assert [service.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        service.serving(1)
        commands = [shlex.split(call.replace("localhost:8000", service.url), comments=True) for call in calls]
        replies = [
            subprocess.run(
                [*command, "-fsS", "--noproxy", "*"], stdout=subprocess.PIPE, cwd=tmp_path, check=True
            ).stdout
            for command in commands
        ]
    (ours,) = json.loads(replies[0])["results"]
    (shown,) = json.loads(re.search(r"```json\n(.*?)```", readme, re.DOTALL)[1])["results"]
    assert ours | {"detections": None} == shown | {"detections": None}
    for found, expected in zip(ours["detections"], shown["detections"], strict=True):
        assert (found["label"], found["score"]) == (expected["label"], pytest.approx(expected["score"], abs=0.01))
        assert found["box"] == pytest.approx(expected["box"], abs=1)


@pytest.mark.slow
def test_two_replicas_on_one_empty_store_end_with_one_version(spotter, tmp_path):
    settings = {"default_model": None, "default_model_dir": spotter}
    with Service(tmp_path, **settings) as first, Service(tmp_path, **settings) as second:
        first.serving(1)
        second.serving(1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "last-version.txt"]


def test_a_mistyped_store_is_neither_made_nor_given_the_default_model(spotter, tmp_path):
    with Service(tmp_path / "model-stroe", default_model=None, default_model_dir=spotter) as service:
        service.logged("There is no store at .*model-stroe")
        assert "Check --store" in service.http.get("/readyz").json()["error"]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_without_a_network_the_error_names_the_file_and_how_to_supply_it(tmp_path):
    environment = OFFLINE | {"HF_HUB_CACHE": str(tmp_path / "hub"), "DETECTOR_WEIGHTS_DIR": ""}
    with Service(tmp_path, default_model=None, env=environment) as service:
        service.logged("not available")
        error = service.http.get("/readyz").json()["error"]
    assert "facebook/detr-resnet-50/model.safetensors" in error
    assert "DETECTOR_WEIGHTS_DIR" in error


def test_a_supplied_trunk_must_be_the_pinned_one(tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(b"another")
    monkeypatch.setenv("DETECTOR_WEIGHTS_DIR", str(tmp_path))
    with pytest.raises(UserError, match="SHA-256 differs"):
        pretrained.fetch(DETR_TRUNK)


def test_a_supplied_trunk_is_not_taken_for_dinov2(tmp_path, monkeypatch):
    published = fetched(DINOV2)
    (tmp_path / "model.safetensors").write_bytes(b"a trunk")
    monkeypatch.setenv("DETECTOR_WEIGHTS_DIR", str(tmp_path))
    assert sha256(pretrained.fetch(DINOV2)) == sha256(published)
