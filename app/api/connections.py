"""What uvicorn's HTTP protocol lacks: limits on idle connections, unread replies and headers, and declined upgrades."""

import asyncio
from typing import ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from app.settings import Settings

_LONGEST_HEAD = 1 << 16


def protocol(settings: Settings) -> type[asyncio.Protocol]:
    class Configured(_Connection):
        idle_seconds, stall_seconds = settings.idle_timeout, settings.upload_timeout

    return Configured


class _Connection(HttpToolsProtocol):
    idle_seconds: ClassVar[float]
    stall_seconds: ClassVar[float]

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes: int | None = 0  # None once a request's headers are complete
        self._unsent = 0
        self._idle_since = self.loop.time()
        self._look()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        cycle, in_head = self.cycle, self._head_bytes is not None
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        else:
            if in_head and self._head_bytes is not None and self.cycle is cycle:
                self._head_bytes += len(data)
                if self._head_bytes > _LONGEST_HEAD:
                    self.send_400_response(f"The request's headers exceed {_LONGEST_HEAD} bytes.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._idle_since = self.loop.time()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._unsent = 0
        super().resume_writing()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client and `curl --http2` offer HTTP/2 with each request, and the parser then skips the body."""
        method, version = self.parser.get_method(), self.parser.get_http_version()
        if method == b"CONNECT":
            self.send_400_response("Invalid HTTP request received.")
            return
        lines = [b"%s %s HTTP/%s" % (method, self.url, version.encode())]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([*lines, b"", rest]))

    def _look(self) -> None:
        self._timer = self.loop.call_later(min(self.idle_seconds, self.stall_seconds), self._look)
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        is_idle = not self._unsent and (self.cycle is None or self.cycle.response_complete)
        if 0 < before <= self._unsent or (is_idle and self.loop.time() - self._idle_since >= self.idle_seconds):
            self.transport.abort()
