"""Standard clients and tools, unchanged."""

import base64
import subprocess
import sys

import numpy as np
import pytest
import tritonclient.http as triton

from tests.support.pictures import PNG, RED_BOX, encode, picture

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


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(service, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", "--checks", checks]
    options = ["--max-examples", "15", "--generation-deterministic", "--phases", "examples,coverage,fuzzing"]
    result = subprocess.run([*command, *options], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert service.metric("detector_requests_total", route="/annotate", status="415") > 0
