"""The release and today's code serve each release's store side by side. A client sees nothing missing."""

import base64
import shutil

import pytest
from prometheus_client.parser import text_string_to_metric_families

from checks.compat.conftest import examples
from tests.support.service import Service


@pytest.fixture(scope="module")
def services(release, stored_by_each, tmp_path_factory):
    first, second = (shutil.copytree(stored_by_each.store, tmp_path_factory.mktemp("served") / "store") for _ in "ab")
    # Left to itself, 0.3.0 times the two precisions, and either can win on so small a model.
    settings = {"admin_token": "token", "precision": "int8" if (first / "1/model-int8.onnx").exists() else "float32"}
    with (
        Service(first, cwd=release, env={"PYTHONPATH": str(release)}, **settings) as then,
        Service(second, **settings) as now,
    ):
        yield then.serving(1), now.serving(1)


@pytest.fixture(scope="module")
def image(stored):
    return next(stored.data.glob("train/*.png")).read_bytes()


def fields(value, path=""):
    """The path to each value in a JSON reply, with its type."""
    if isinstance(value, dict):
        return {field for key, item in value.items() for field in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {(path, list), *(field for item in value for field in fields(item, f"{path}[]"))}
    return {(path, type(value))}


def test_the_stored_version_gives_the_same_detections(services, image):
    then, now = (service.detect(image, threshold=0.05).json()["results"][0]["detections"] for service in services)
    assert [found["label"] for found in now] == [found["label"] for found in then] != []
    for ours, theirs in zip(now, then, strict=True):
        assert ours["score"] == pytest.approx(theirs["score"], abs=1e-3)
        assert ours["box"] == pytest.approx(theirs["box"], abs=0.05)


def test_every_route_and_parameter_is_still_there(services):
    def routes(service):
        return {
            (method, path, parameter.get("name"))
            for path, methods in service.http.get("/openapi.json").json()["paths"].items()
            for method, operation in methods.items()
            for parameter in [{}, *operation.get("parameters", [])]
        }

    then, now = map(routes, services)
    assert ("post", "/detect", "threshold") in then
    assert then - now == set()


def test_every_reply_keeps_its_status_and_fields(services, image):
    text = base64.b64encode(image).decode()
    tensor = {"name": "images", "datatype": "BYTES", "shape": [1], "data": [text]}
    models = ["/v2/models/detector", "/v2/models/detector/versions/1"]
    pages = ["/", "/docs", "/healthz", "/readyz", "/models", "/v2", "/v2/health/live", "/v2/health/ready"]
    requests = [
        *(("GET", path, {}) for path in [*pages, *models, *(f"{model}/ready" for model in models), "/v2/models/x"]),
        *(
            ("POST", f"{model}/infer", {"json": {"inputs": [tensor], "parameters": {"threshold": 0}}})
            for model in models
        ),
        ("POST", "/detect?threshold=0&max_detections=2&labels=person", {"files": {"image": image}}),
        ("POST", "/detect", {"json": {"images": [text]}}),
        ("POST", "/detect", {"content": b"text"}),
        ("POST", "/detect?threshold=2", {"content": image}),
        ("POST", "/annotate", {"content": image}),
        ("POST", "/v1/vision/detection", {"files": {"image": image}, "data": {"min_confidence": "0"}}),
        ("POST", "/hf/object-detection", {"json": {"inputs": text, "parameters": {"threshold": 0}}}),
        ("GET", "/v2/models/detector/config", {}),
        ("GET", "/label-studio/health", {}),
        ("PUT", "/models/active", {"json": {"version": 1}}),
        ("PUT", "/models/active", {"json": {"version": 1}, "headers": {"Authorization": "Bearer token"}}),
    ]
    for method, path, options in requests:
        then, now = (service.http.request(method, path, **options) for service in services)
        assert (now.status_code, now.headers["content-type"]) == (then.status_code, then.headers["content-type"]), path
        assert set(then.headers) - set(now.headers) == set(), path
        if then.headers["content-type"] == "application/json":
            assert fields(then.json()) - fields(now.json()) == set(), path


def test_every_metric_keeps_its_name_and_labels(services, image):
    def series(service):
        service.detect(image)
        families = list(text_string_to_metric_families(service.http.get("/metrics").text))
        labels = {(sample.name, label) for f in families for sample in f.samples for label in ["", *sample.labels]}
        return {(family.name, family.type) for family in families} | labels

    then, now = map(series, services)
    assert ("detector_requests_total", "status") in then
    assert then - now == set()


def test_the_documented_clients_get_their_answers(services, release, image, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a.jpg", "street.jpg"):
        (tmp_path / name).write_bytes(image)
    found = examples(release / "docs/clients.md")
    assert found
    for code in found:
        capsys.readouterr()
        exec(code.replace("localhost:8000", f"127.0.0.1:{services[1].port}").replace("0.5", "0.01"), {})
        assert "person" in capsys.readouterr().out
