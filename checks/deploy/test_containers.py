import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

from app.settings import Settings, parse
from tests.support.waiting import ROOT


def compose(*files):
    command = ["docker-compose", "--profile", "*", *(f"--file={file}" for file in files), "config", "--format", "json"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_the_plain_file_asks_for_no_gpu_and_starts_only_the_detector():
    services = compose("compose.yaml")
    assert [name for name, service in services.items() if not service.get("profiles")] == ["detector"]
    assert not any("deploy" in service for service in services.values())


@pytest.mark.parametrize(("bind", "address"), [("", "127.0.0.1"), ("0.0.0.0", "0.0.0.0")])
def test_the_service_knows_where_it_is_published_and_tensorboard_stays_local(monkeypatch, bind, address):
    monkeypatch.setenv("BIND", bind)
    services = compose("compose.yaml", "docker/compose.gpu.yaml")
    assert [services[name]["ports"][0]["host_ip"] for name in ("detector", "tensorboard")] == [address, "127.0.0.1"]
    assert services["detector"]["environment"]["DETECTOR_PUBLISHED_ON"] == address


def test_every_setting_of_the_shell_reaches_the_service(monkeypatch, tmp_path):
    given = {f"DETECTOR_{name.upper()}": str(number) for number, name in enumerate(Settings.model_fields, 1000)}
    given |= {"DETECTOR_PUBLISHED_ON": "127.0.0.2", "DETECTOR_CAPTURE_DIR": str(tmp_path)}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    detector = compose("compose.yaml", "docker/compose.gpu.yaml")["detector"]
    (captured,) = [volume["target"] for volume in detector["volumes"] if volume["source"] == str(tmp_path)]
    assert (given | {"DETECTOR_CAPTURE_DIR": captured}).items() <= detector["environment"].items()
    (port,) = detector["ports"]
    assert (port["host_ip"], port["published"], str(port["target"])) == ("127.0.0.2", *[given["DETECTOR_PORT"]] * 2)


def test_with_nothing_set_the_service_has_its_defaults(monkeypatch):
    defaults = Settings().model_dump()
    for name, value in compose("compose.yaml")["detector"]["environment"].items():
        if value is not None:
            monkeypatch.setenv(name, value)
    changed = {name for name, value in parse([]).model_dump().items() if value != defaults[name]}
    assert changed == {"host", "published_on", "store", "default_model_dir"}


def test_the_override_reserves_a_gpu_and_insists_on_it():
    detector = compose("compose.yaml", "docker/compose.gpu.yaml")["detector"]
    assert (detector["environment"]["DETECTOR_DEVICE"], detector["build"]["target"]) == ("gpu", "serve-gpu")
    assert detector["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]


def test_hadolint_accepts_the_dockerfile():
    installed = Path(sysconfig.get_path("scripts"), "hadolint")
    subprocess.run([installed if installed.exists() else "hadolint", ROOT / "docker/Dockerfile"], check=True)
