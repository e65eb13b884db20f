import io

import pytest
from PIL import Image
from pycocotools import mask as coco

from model.store.versions import StoredModel
from rcnn_serve import Predictor
from tests.support.outliner import iou, red_pixels, triangle
from tests.support.pictures import encode
from tests.support.service import Service, reply_on

SCENE = triangle(green=(90, 10, 120, 40), blue=(90, 50, 120, 90))


@pytest.fixture(scope="module")
def masked(tmp_path_factory, outliner):
    store = StoredModel(tmp_path_factory.mktemp("store"))
    store.publish(outliner)
    with Service(store.root) as service:
        yield service.serving(1)


def detections(reply):
    return reply.json()["results"][0]["detections"]


@pytest.mark.parametrize("form", ["polygons", "rle"])
def test_the_service_gives_what_python_gives(masked, outliner, form):
    ours = Predictor(outliner)(SCENE, 0.1, labels=["red", "blue"], masks=True).to_dict(form)["detections"]
    assert detections(masked.detect(encode(SCENE), masks=form, threshold=0.1, labels="red,blue")) == ours
    assert [each["area"] for each in ours] == [pytest.approx(red_pixels(SCENE).sum(), rel=0.03), 1200]


def test_requests_with_masks_and_without_share_a_batch(masked):
    with masked.frozen_worker():
        waiting = [masked.begin(path=f"/detect{query}") for query in ("", "", "?masks=rle", "", "?masks=polygons")]
        masked.in_flight(5)
    found = [reply_on(each)[1]["results"][0]["detections"][0] for each in waiting]
    assert [len(each) for each in found] == [3, 3, 6, 3, 6]
    assert found[2]["area"] == found[4]["area"] == 1200


def test_a_long_image_is_outlined_in_its_tiles(masked):
    image = triangle((900, 72), [(500, 20), (520, 20), (500, 40)])
    (found,) = detections(masked.detect(encode(image), masks="rle", max_detections=1))
    assert iou(coco.decode(found["mask"]) > 0, red_pixels(image)) > 0.95


def test_annotate_draws_them(masked):
    def colour(**query):
        drawn = masked.http.post("/annotate", content=encode(SCENE), params=query).content
        return Image.open(io.BytesIO(drawn)).getpixel((32, 42))

    assert colour() == pytest.approx((255, 0, 0), abs=8)
    assert colour(masks="polygons") == pytest.approx((238, 16, 26), abs=12)


def test_what_cannot_be_given_is_refused_with_the_reason(masked, service):
    assert (masked.version(1)["masks"], service.version(1)["masks"]) == (True, False)
    for reply, status, reason in [
        (service.detect(masks="polygons"), 422, "gives no masks"),
        (masked.detect(masks="true"), 422, "'polygons' or 'rle'"),
        (masked.http.post("/detect", files={"image": encode(SCENE)}, data={"masks": "rle"}), 400, "in the URL"),
    ]:
        assert (reply.status_code, reason in reply.json()["error"]) == (status, True)
