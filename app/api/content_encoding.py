"""Compressed request bodies, as Triton's client can send them."""

import zlib
from collections.abc import Iterator

from fastapi import Request

from app.errors import ServiceError

_WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}
_PIECE = 1 << 18


class Inflater:
    """Gives a body in small pieces, so that its size is checked before the next one takes memory."""

    def __init__(self, request: Request) -> None:
        self._name = ", ".join(request.headers.getlist("content-encoding")).lower()
        if self._name not in ("", "identity", *_WINDOW_BITS):
            raise ServiceError(415, "This Content-Encoding is not supported. Use gzip or deflate, or none.")
        self._stream = zlib.decompressobj(_WINDOW_BITS[self._name]) if self._name in _WINDOW_BITS else None

    def pieces(self, chunk: bytes, is_last: bool) -> Iterator[bytes]:
        if not (stream := self._stream):
            yield chunk
            return
        try:
            while piece := stream.decompress(chunk, _PIECE):
                yield piece
                chunk = stream.unconsumed_tail
        except zlib.error as error:
            raise ServiceError(400, f"The body is not valid {self._name}: {error}.") from None
        if stream.unused_data or (is_last and not stream.eof):
            raise ServiceError(400, f"The body is not one whole {self._name} stream. Compress and send it again.")
