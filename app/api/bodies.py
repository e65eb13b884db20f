"""Request bodies and large replies, on their way in and out, within one budget."""

import asyncio
import contextlib
import io
import time
from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from app.api.content_encoding import Inflater
from app.errors import ClientLeftError, ServiceError
from app.limits import Claim, RejectingLimit
from app.serving.memory import BODY_SHARE
from app.settings import MIB, Settings

SMALL = MIB  # a body of up to this size may also use the reserve
_RESERVE_SHARE = 1 / 8
_LEAST_STEP = 4096  # an upload has stalled unless it grows by this much, and by `_STEP_SHARE` of what it holds
_STEP_SHARE = 1 / 64
_SECONDS_WHEN_SHORT = 1  # that an upload may stall while another needs its room
_PIECE = 1 << 18
_REFUSAL = "Too many large uploads are under way. Try again shortly."


@dataclass(eq=False)
class _Upload:
    stall: asyncio.Timeout
    size: int = 0  # at its last step
    stepped: float = 0


class Bodies:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.max_bytes = int(settings.max_body_mib * MIB)
        share = BODY_SHARE * settings.memory_budget_mib * MIB
        self._reserve = int(_RESERVE_SHARE * share)
        self._limit = RejectingLimit(max(int(share), self.max_bytes + self._reserve), _REFUSAL)
        self._under_way: set[_Upload] = set()

    def check_headers(self, request: Request) -> None:
        if int(request.headers.get("content-length", 0)) > self.max_bytes:
            raise self._too_large(self.max_bytes)

    def claim(self) -> contextlib.closing[Claim]:
        return self._limit.claim()

    async def read(self, request: Request, claim: Claim | None, max_bytes: int) -> bytes:
        """Without a `claim`, it gets through whatever the load. A compressed body counts at its full size."""
        seconds, inflater, received = self._settings.upload_timeout, Inflater(request), 0
        try:
            async with asyncio.timeout(seconds) as stall:
                with io.BytesIO() as body, self._listed(_Upload(stall, stepped=time.monotonic())) as upload:
                    while True:
                        message = await request.receive()
                        if message["type"] == "http.disconnect":
                            raise ClientLeftError
                        chunk, is_last = message.get("body", b""), not message.get("more_body")
                        if (received := received + len(chunk)) > max_bytes:
                            raise self._too_large(max_bytes)
                        for piece in inflater.pieces(chunk, is_last):
                            if (size := body.tell() + len(piece)) > max_bytes:
                                raise self._too_large(max_bytes)
                            if claim:
                                await self._make_room(upload, len(piece) + self._reserve * (size > SMALL))
                                claim.grow_to(size)
                            body.write(piece)
                            if piece is not chunk:
                                await asyncio.sleep(0)  # one chunk can hold the whole limit
                        if is_last:
                            return body.getvalue()  # which makes no copy
                        size = body.tell()
                        if size - upload.size >= max(_LEAST_STEP, _STEP_SHARE * size) and not stall.expired():
                            upload.size, upload.stepped = size, time.monotonic()
                            stall.reschedule(asyncio.get_running_loop().time() + seconds)
        except TimeoutError:
            raise ServiceError(408, "The upload stalled, or came too slowly. Send it again.") from None

    def hold(self, response: Response) -> Response:
        return response if len(response.body) <= SMALL else _HeldResponse(response, self._limit)

    @contextlib.contextmanager
    def _listed(self, upload: _Upload) -> Iterator[_Upload]:
        self._under_way.add(upload)
        try:
            yield upload
        finally:
            self._under_way.remove(upload)

    async def _make_room(self, asking: _Upload, amount: int) -> None:
        """Uploads that trickle give way to one that flows."""
        if self._limit.has_room(amount):
            return
        since = time.monotonic() - _SECONDS_WHEN_SHORT
        stalled = [each for each in self._under_way if each is not asking and each.size and each.stepped < since]
        for upload in stalled:
            if not upload.stall.expired():
                upload.stall.reschedule(0)
        while any(upload in self._under_way and upload.stepped < since for upload in stalled):  # noqa: ASYNC110
            await asyncio.sleep(0)  # they end within a few turns of the loop
        self._limit.check(amount)

    def _too_large(self, limit: int) -> ServiceError:
        if limit != self.max_bytes:
            return ServiceError(413, f"The body exceeds this route's limit of {limit} bytes.")
        return ServiceError(
            413, f"The body exceeds the limit of {self._settings.max_body_mib:g} MiB. Send fewer or smaller images."
        )


class _HeldResponse(Response):
    """Counts against the budget until its client has read it."""

    def __init__(self, response: Response, limit: RejectingLimit) -> None:
        super().__init__(response.body, response.status_code, response.headers)
        self._limit = limit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._limit.claim() as claim:
            claim.grow_to(len(self.body))
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            for start in range(0, len(self.body), _PIECE):
                await send({"type": "http.response.body", "body": self.body[start : start + _PIECE], "more_body": True})
            await send({"type": "http.response.body"})
