"""What would choose a model, a version, a filter or an image is obeyed or refused, wherever it is sent."""

import base64
import json

import pytest

from tests.support.pictures import PNG, encode, picture

BASE64 = base64.b64encode(PNG).decode()
TENSOR = {"name": "images", "datatype": "BYTES", "shape": [1], "data": [BASE64]}
HF, DEEPSTACK, V2 = "/hf/object-detection", "/v1/vision/detection", "/v2/models/detector/infer"
JSON_BODIES = {"/detect": {"images": [BASE64]}, HF: {"inputs": BASE64}, V2: {"inputs": [TENSOR]}}
REQUESTS = {path: {"json": body} for path, body in JSON_BODIES.items()} | {
    path: {"files": {"image": PNG}} for path in ("/annotate", DEEPSTACK)
}


def refusal(reply):
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]


@pytest.mark.parametrize("path", ["/detect", "/annotate"])
@pytest.mark.parametrize("name", ["conf", "treshold", "camera", "name", "image2"])
def test_the_services_own_routes_refuse_what_they_do_not_know(service, path, name):
    send = service.http.post
    assert f"'{name}' in the URL. It takes model" in refusal(send(path, content=PNG, params={name: 1}))
    assert f"'{name}' in the body" in refusal(send(path, files={"image": PNG}, data={name: "1"}))
    assert f"'{name}' in the body" in refusal(send(path, json={"images": [BASE64], name: BASE64}))
    assert send(path, files={"image": PNG}, data={name: ""}).status_code == 200  # as a form sends an empty field


def test_other_protocols_name_what_they_ignore(service):
    query = {"camera": "door", "labels": "red", "a\r\nb": 1}
    reply = service.http.post(DEEPSTACK, params=query, files={"image": PNG}, data={"taken": "noon"})
    assert (reply.status_code, reply.headers["X-Ignored-Parameters"]) == (200, "camera, a%0D%0Ab, taken")
    service.logged(f"{DEEPSTACK} ignores the parameters: camera")
    reply = service.http.post(HF, json={"inputs": BASE64, "options": {"wait_for_model": True}, "model": None})
    assert (reply.status_code, reply.headers["X-Ignored-Parameters"]) == (200, "options, model")


def test_every_route_knows_its_parameters(service):
    for path, methods in service.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            reply = service.http.request(method, path.format(name="detector", version=1), params={"top_k": 1})
            assert "'top_k' in the URL" in refusal(reply)


@pytest.mark.parametrize("path", ["/detect", "/annotate", DEEPSTACK])
@pytest.mark.parametrize("field", ["model", "version", "confidence", "threshold", "parameters"])
def test_in_a_form(service, path, field):
    assert f"'{field}' in the body" in refusal(service.http.post(path, files={"image": PNG}, data={field: "1"}))


@pytest.mark.parametrize("path", JSON_BODIES)
@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"model": "other"}, "model"),
        ({"version": 2}, "version"),
        ({"threshold": 0}, "threshold"),
        ({"labels": ["red"]}, "labels"),
    ],
)
def test_in_json(service, path, more, name):
    assert f"'{name}' in the body" in refusal(service.http.post(path, json=JSON_BODIES[path] | more))


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/detect", {"parameters": {"threshold": 0.9}}),
        (HF, {"options": [{"confidence": 0.9}]}),
        (HF, {"parameters": {"labels": ["red"]}}),
        (V2, {"parameters": {"model": "other"}}),
        (V2, {"inputs": [TENSOR | {"parameters": {"threshold": 0.9}}]}),
        (V2, {"outputs": [{"name": "scores", "parameters": {"classification": 3}}]}),
    ],
)
def test_among_a_protocols_own_parameters(service, path, body):
    assert "does not take" in refusal(service.http.post(path, json=JSON_BODIES[path] | body))


@pytest.mark.parametrize("path", REQUESTS)
def test_in_the_url_or_a_header(service, path):
    assert service.http.post(path, **REQUESTS[path]).status_code == 200
    names = ["confidence"] + ([] if path in ("/detect", "/annotate") else ["model", "version", "threshold"])
    for name in names:
        assert f"'{name}' in the URL" in refusal(service.http.post(path, params={name: 1}, **REQUESTS[path]))
    assert "in a header" in refusal(service.http.post(path, headers={"X-Model-Version": "2"}, **REQUESTS[path]))


@pytest.mark.parametrize("url", ["/models?version=2", "/readyz?model=other", "/v2/models/detector/ready?version=2"])
def test_on_a_route_that_only_tells(service, url):
    assert "in the URL" in refusal(service.http.get(url))


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/detect?threshold=0.1&threshold=0.9", {"content": PNG}),
        ("/detect?threshold=red=0.1&threshold=red=0.9", {"content": PNG}),
        ("/detect?model=other&model=detector", {"content": PNG}),
        ("/detect", {"content": f'{{"images": ["{BASE64}"], "images": []}}'}),
        (DEEPSTACK, {"files": {"image": PNG}, "data": {"min_confidence": ["0.9", "0.1"]}}),
    ],
)
def test_two_values_for_one_choice(service, path, options):
    assert "given twice" in refusal(service.http.post(path, **options))


def test_a_second_image_as_text_or_beside_a_tensor(service):
    jpeg = base64.b64encode(encode(picture(), "JPEG")).decode()
    assert "'b'" in refusal(service.http.post("/detect", files={"a": PNG}, data={"b": jpeg}))
    head = json.dumps(JSON_BODIES[V2]).encode()
    reply = service.http.post(V2, content=head + PNG, headers={"Inference-Header-Content-Length": str(len(head))})
    assert "no binary_data_size" in refusal(reply)


def test_kserves_client_may_repeat_the_path_but_not_contradict_it(service):
    def send(**fields):
        return service.http.post(V2, json=JSON_BODIES[V2] | fields)

    assert send(model_name="detector", model_version="1").status_code == 200
    assert "model_name is not detector" in refusal(send(model_name="other"))
    assert "model_version is not 1" in refusal(send(model_version="2"))
