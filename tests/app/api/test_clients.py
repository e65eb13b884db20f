"""Standard clients and tools, unchanged."""

import base64
import subprocess
import sys

import numpy as np
import pytest
import tritonclient.http as triton
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError

from model.store.versions import open_store
from tests.support.pictures import PNG, RED_BOX, encode, picture
from tests.support.service import Service
from tests.support.spotter import variant

FILES = [PNG, encode(picture(red=RED_BOX, green=(70, 50, 90, 90)))]


@pytest.fixture
def client(service):
    with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as client:
        yield client


def tensor(values, binary=True):
    return triton.InferInput("images", [len(values)], "BYTES").set_data_from_numpy(np.array(values, object), binary)


def test_tritonclient_reads_health_and_metadata(client):
    assert [client.is_server_live(), client.is_server_ready(), client.is_model_ready("detector", "1")] == [True] * 3
    assert not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("detector")["inputs"][0]["datatype"] == "BYTES"
    config = client.get_model_config("detector", "1")
    assert (config["max_batch_size"], config["input"][0]["data_type"]) == (0, "TYPE_STRING")


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_infers(client, binary):
    values = FILES if binary else [base64.b64encode(data).decode() for data in FILES]
    outputs = None if binary else [triton.InferRequestedOutput(name, False) for name in ("boxes", "count", "labels")]
    reply = client.infer("detector", [tensor(values, binary)], outputs=outputs, request_id="7")
    assert reply.as_numpy("count").tolist() == [1, 2]
    assert reply.as_numpy("boxes")[:, 0].tolist() == [list(RED_BOX)] * 2
    assert reply.as_numpy("labels").astype(str).tolist() == [["red", ""], ["red", "green"]]
    assert reply.get_response()["id"] == "7"


def test_tritonclient_passes_parameters_and_sees_errors(client):
    assert client.infer("detector", [tensor(FILES)], parameters={"threshold": 0.8}).as_numpy("count").tolist() == [1, 1]
    with pytest.raises(triton.InferenceServerException, match=r"images\[1\] is a PDF"):
        client.infer("detector", [tensor([PNG, b"%PDF"])])


@pytest.mark.parametrize("threshold", [None, 0.8])
def test_hugging_faces_client_gets_the_detections_of_detect(service, threshold):
    client = InferenceClient(f"{service.url}/hf/object-detection", token="unused")
    found = client.object_detection(FILES[1], threshold=threshold)
    expected = service.detect(FILES[1], threshold=threshold or 0.5).json()["results"][0]["detections"]
    assert [{"label": d.label, "score": d.score, "box": dict(d.box)} for d in found] == expected
    assert len(found) == (1 if threshold else 2)
    with pytest.raises(HfHubHTTPError, match="is a PDF"):
        client.object_detection(b"%PDF", threshold=threshold)


def test_deepstacks_clients_get_cocos_spellings_and_send_the_key_in_the_form(tmp_path, spotter):
    variant(spotter, tmp_path / "1", classes=["sofa", "tvmonitor", "cat"])
    open_store(tmp_path, "cards").publish(spotter)
    with Service(tmp_path, api_key="k3y") as service:
        service.serving(1)

        def post(path="detection", image=FILES[1], **fields):
            reply = service.http.post(f"/v1/vision/{path}", files={"image": ("image", image)}, data=fields)
            return reply.status_code, reply.json()

        status, reply = post(api_key="k3y")
        corners = dict(zip(("x_min", "y_min", "x_max", "y_max"), RED_BOX, strict=True))
        assert (status, reply["success"]) == (200, True)
        assert reply["predictions"][0] == {"label": "couch", "confidence": 0.9, **corners}
        assert [each["label"] for each in reply["predictions"]] == ["couch", "tv"]
        for limit in ("0.8", "0,8"):
            assert len(post(api_key="k3y", min_confidence=limit)[1]["predictions"]) == 1
        assert post("custom/cards", api_key="k3y")[1]["predictions"][0]["label"] == "red"
        failures = [
            post(),
            post("custom/secret", api_key="k3"),
            post("custom/secret", api_key="k3y"),
            post(api_key="k3y", min_confidence="80"),
            post(image=b"%PDF", api_key="k3y"),
        ]
        assert [(status, reply["success"]) for status, reply in failures] == [
            (status, False) for status in (401, 401, 404, 422, 415)
        ]


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(service, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", "--checks", checks]
    options = ["--max-examples", "15", "--generation-deterministic", "--phases", "examples,coverage,fuzzing"]
    result = subprocess.run([*command, *options], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert service.metric("detector_requests_total", route="/annotate", status="415") > 0
