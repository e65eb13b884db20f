import gzip
import tracemalloc
from types import SimpleNamespace

import pytest
from starlette.datastructures import Headers

from app.api.content_encoding import Inflater
from tests.support.pictures import PNG, RED_BOX, encode, picture
from tests.support.service import boxes_of

PACKED = gzip.compress(PNG)


def send(service, content, encoding="gzip"):
    return service.http.post("/detect", content=content, headers={"Content-Encoding": encoding})


def test_a_body_of_many_pieces_arrives_whole(service):
    packed = gzip.compress(encode(picture((1280, 960), red=[10 * side for side in RED_BOX]), "BMP"), 1)
    (result,) = send(service, iter([packed[:5], packed[5:]])).json()["results"]
    assert boxes_of(result)["red"] == pytest.approx([10 * side for side in RED_BOX], abs=10)


@pytest.mark.parametrize(
    ("content", "encoding", "status"),
    [(PNG, "gzip", 400), (PACKED[:-4], "gzip", 400), (PACKED * 2, "gzip", 400), (PACKED, "br", 415)],
    ids=["not gzip", "truncated", "two streams", "another kind"],
)
def test_a_faulty_one_is_refused(service, content, encoding, status):
    reply = send(service, content, encoding)
    assert (reply.status_code, "gzip" in reply.json()["error"]) == (status, True)


def test_the_limit_is_on_the_unpacked_size_which_is_never_held_at_once(service):
    packed = gzip.compress(bytes(65 << 20), 1)
    reply = send(service, packed)
    assert (reply.status_code, "64 MiB" in reply.json()["error"]) == (413, True)

    inflater = Inflater(SimpleNamespace(headers=Headers({"Content-Encoding": "gzip"})))
    tracemalloc.start()
    try:
        assert sum(map(len, inflater.pieces(packed, is_last=True))) == 65 << 20
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
