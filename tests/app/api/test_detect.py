import base64
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.support.deep import tiff_of
from tests.support.pictures import PNG, RED_BOX, as_stored, encode, picture
from tests.support.service import boxes_of

THREE = encode(picture(red=RED_BOX, green=(70, 50, 90, 90), blue=(100, 5, 120, 25)))
BASE64 = base64.b64encode(PNG).decode()


def test_the_reply_has_the_documented_form(service):
    assert service.http.post("/detect", files={"image": ("straße.png", PNG)}).json() == {
        "model": "detector",
        "model_version": 1,
        "results": [
            {
                "name": "straße.png",
                "width": 128,
                "height": 96,
                "detections": [{"label": "red", "score": 0.9, "box": {"xmin": 20, "ymin": 10, "xmax": 60, "ymax": 40}}],
            }
        ],
    }


@pytest.mark.parametrize(
    "request_",
    [
        {"files": {"any name": PNG}},
        {"content": PNG},
        {"content": PNG, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"content": iter([PNG[:50], PNG[50:]])},
        {"json": {"images": [BASE64]}},
        {"json": {"images": [f"data:image/png;base64,{BASE64}"]}},
        {"json": {"images": [base64.encodebytes(PNG).decode()]}},
        {"json": {"images": [base64.b64encode(PNG + b"\0" * ((1 - len(PNG)) % 3)).decode().rstrip("=")]}},
    ],
    ids=["multipart", "raw", "curl's type", "chunked", "base64", "data URL", "line breaks", "no padding"],
)
def test_every_input_form(service, request_):
    assert boxes_of(service.http.post("/detect", **request_).json()["results"][0]) == {"red": RED_BOX}


def test_results_keep_the_requests_order_and_equal_those_alone(service):
    files = [encode(picture((90 + 40 * (n % 3), 200 - 17 * n), red=(n, 5, 40 + n, 50))) for n in range(9)]
    together = service.http.post("/detect", files=[("f", ("image", data)) for data in files]).json()["results"]
    assert together == [service.detect(data).json()["results"][0] for data in files]


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ({}, ["red", "green"]),
        ({"threshold": 0}, ["red", "green", "blue"]),
        ({"threshold": 0.8}, ["red"]),
        ({"threshold": 0, "labels": "blue,green"}, ["green", "blue"]),
        ({"threshold": 0, "labels": ["blue", "green"], "max_detections": 1}, ["green"]),
    ],
)
def test_filters(service, query, labels):
    assert list(boxes_of(service.detect(THREE, **query).json()["results"][0])) == labels


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_are_in_pixels_of_the_upright_image(service, orientation):
    stored, exif = as_stored(picture((1280, 960), red=(200, 100, 600, 400)), orientation)
    (result,) = service.detect(encode(stored, "JPEG", exif=exif)).json()["results"]
    assert (result["width"], result["height"]) == (1280, 960)
    assert boxes_of(result)["red"] == pytest.approx((200, 100, 600, 400), abs=10)


@pytest.mark.parametrize("size", [(1, 1), (10_000, 100), (3, 5000)])
def test_extreme_shapes(service, size):
    (result,) = service.detect(encode(Image.new("RGB", size, "red"))).json()["results"]
    assert boxes_of(result) == {"red": (0, 0, *size)}


def test_an_undecodable_upload_is_named_and_the_requests_batched_with_it_succeed(service):
    batches = service.metric("detector_batch_size_count")
    with ThreadPoolExecutor(5) as pool, service.frozen_worker():
        good = [pool.submit(service.detect) for _ in range(5)]
        service.in_flight(5)
        bad = service.http.post("/detect", files=[("f", ("fine.png", PNG)), ("f", ("cut.png", PNG[:-40]))])
    assert (bad.status_code, bad.json()["error"][:20]) == (400, "cut.png is truncated")
    assert [boxes_of(reply.result().json()["results"][0]) for reply in good] == [{"red": RED_BOX}] * 5
    assert service.metric("detector_batch_size_count") - batches < 5


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": b""}, 400, "empty"),
        ({"content": b"%PDF-1.4 ..."}, 415, "a PDF"),
        ({"content": b"P5 20000 20000 255 "}, 413, "400 megapixels"),
        ({"files": [("f", PNG)] * 33}, 413, "33 images"),
        ({"json": {"images": ["http://127.0.0.1/a.jpg"]}}, 400, "never fetches"),
        ({"json": {"images": [BASE64, "?"]}}, 400, "images[1] is not valid base64"),
        ({"json": {"images": [BASE64], "threshold": 0.1}}, 400, "in the URL, as in"),
        ({"content": b'{"images": ['}, 400, "not valid JSON"),
        ({"content": PNG, "params": {"threshold": "nan"}}, 422, "threshold"),
        ({"content": PNG, "params": {"labels": "rde"}}, 422, "no class 'rde'"),
        (
            {
                "content": b'--b\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\n' + PNG,
                "headers": {"Content-Type": "multipart/form-data; boundary=b"},
            },
            400,
            "multipart body is truncated",
        ),
    ],
)
def test_an_error_has_its_status_and_names_the_cause(service, request_, status, cause):
    reply = service.http.post("/detect", **request_)
    assert (reply.status_code, list(reply.json())) == (status, ["error"])
    assert cause in reply.json()["error"]


def test_annotate_draws_the_box_on_a_jpeg_of_the_same_size(service):
    reply = service.http.post("/annotate", content=encode(picture((640, 480), green=(100, 100, 300, 300))))
    drawn = Image.open(io.BytesIO(reply.content))
    assert (drawn.format, drawn.size) == ("JPEG", (640, 480))
    assert drawn.getpixel((100, 200))[1] < 200 < drawn.getpixel((200, 200))[1]


def test_a_threshold_for_each_class(service):
    image = encode(picture(red=RED_BOX, green=(70, 10, 90, 30), blue=(90, 50, 120, 90)))

    def found(*thresholds):
        return list(boxes_of(service.detect(image, threshold=thresholds).json()["results"][0]))

    assert found("blue=0.2") == ["red", "green", "blue"]
    assert found("0.8", "blue=0.2") == found("green=0.8,blue=0.2") == ["red", "blue"]
    hidden = service.http.post("/annotate", content=image, params={"threshold": "red=1,green=1"})
    assert hidden.content == service.http.post("/annotate", content=image, params={"threshold": 1}).content
    for wrong, cause in (("pink=0.5", "no class 'pink'"), ("red=2", "0 to 1"), ("red", "CLASS=NUMBER")):
        reply = service.detect(threshold=wrong)
        assert (reply.status_code, cause in reply.json()["error"]) == (422, True)


def test_a_long_image_is_searched_along_its_length(service):
    strip = Image.new("RGB", (2000, 72), "white")
    strip.paste("red", (1500, 30, 1505, 35))  # a third of a pixel in the view of the whole
    assert boxes_of(service.detect(encode(strip)).json()["results"][0]) == {
        "red": pytest.approx((1500, 30, 1505, 35), abs=1)
    }


def test_the_reply_says_that_later_pages_are_left_out(service):
    reply = service.detect(encode(picture(), "TIFF", save_all=True, append_images=[picture()]))
    assert reply.headers["X-Image-Notes"] == "Image 1 has several pages, of which the first is read."
    assert "X-Image-Notes" not in service.detect(encode(picture(), "TIFF")).headers
    reply = service.detect(encode(picture(), "GIF", save_all=True, append_images=[picture(blue=(0, 0, 9, 9))]))
    assert reply.headers["X-Image-Notes"] == "Image 1 is an animation, of which the first frame is read."


def infer(service, shape=(1,), **fields):
    tensor = {"name": "images", "datatype": "BYTES", "shape": shape, "data": [BASE64]}
    return service.http.post("/v2/models/detector/infer", json={"inputs": [tensor], **fields})


def test_v2_refuses_a_huge_shape(service):
    assert [infer(service, shape).status_code for shape in ([10**4000] * 2, [2**62] * 2)] == [400, 413]


def test_v2_gives_each_output_once_and_names_unknown_parameters(service):
    reply = infer(service, outputs=[{"name": "boxes"}, {"name": "count"}] * 500, parameters={"priority": 1})
    assert [output["name"] for output in reply.json()["outputs"]] == ["boxes", "count"]
    assert reply.headers["X-Ignored-Parameters"] == "priority"


def test_a_large_reply_arrives_whole(service):
    reply = service.http.post("/annotate", content=encode(Image.effect_noise((1500, 1500), 99), "BMP"))
    assert len(reply.content) > 1 << 20
    assert Image.open(io.BytesIO(reply.content)).convert("L").size == (1500, 1500)


@pytest.mark.parametrize(
    ("disposition", "name"),
    [(b"", "image"), (b'; name="f"', "f"), (b'; name=f; filename="stra\xdfe.png"', "stra\ufffde.png")],
)
def test_a_part_needs_no_name_and_its_name_no_utf8(service, disposition, name):
    body = b"--b\r\nContent-Disposition: form-data" + disposition + b"\r\n\r\n" + PNG + b"\r\n--b--\r\n"
    reply = service.http.post("/detect", content=body, headers={"Content-Type": "Multipart/Form-Data; boundary=b"})
    assert reply.json()["results"][0]["name"] == name


def test_a_body_of_too_many_parts_is_refused(service):
    body = b"--b\r\nContent-Disposition: form-data; name=f\r\n\r\nx\r\n" * 10_001 + b"--b--\r\n"
    reply = service.http.post("/detect", content=body, headers={"Content-Type": "multipart/form-data; boundary=b"})
    assert (reply.status_code, "10000 parts" in reply.text) == (413, True)


def test_the_reply_says_which_bands_were_read(service):
    bands = tiff_of(np.dstack([picture(), picture()]), photometric="minisblack", planarconfig="contig")
    reply = service.http.post("/detect", files=[("f", PNG), ("f", bands)])
    assert boxes_of(reply.json()["results"][1]) == {"red": RED_BOX}
    assert reply.headers["X-Image-Notes"].startswith("Image 2 has 6 bands, of which bands 1, 2, 3 are read")
    assert "X-Image-Notes" not in service.detect(PNG).headers
