"""The service's side of one worker process."""

import asyncio
import signal
import socket
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from app.logs import log
from app.settings import Settings
from app.worker.children import Child
from app.worker.protocol import PREFIX, Message
from model.config import Shape
from model.imaging.detections import Detections


class WorkerError(Exception):
    """`permanent`: the same files would fail again."""

    def __init__(self, message: str, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


class Worker:
    device: str
    max_batch: int
    _seconds_per_image: float

    def __init__(
        self, child: Child, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patience: float
    ) -> None:
        self.child, self._reader, self._writer, self._patience = child, reader, writer, patience
        self.exit = asyncio.create_task(child.wait())

    @classmethod
    async def start(cls, folder: Path, settings: Settings, beside_another: bool = False) -> "Worker":
        """Returns once the version is loaded, warm, and has passed its self-test."""
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=ours)
        with theirs:
            arguments = [theirs.fileno(), folder, settings.device, settings.max_batch or 0, beside_another]
            try:
                child = await Child.start(
                    "app.worker", arguments, lambda line: log.debug("worker: %s", line), [theirs.fileno()]
                )
            except OSError as error:
                writer.close()
                raise WorkerError(f"Its worker could not be started: {error}.") from error
        worker = cls(child, reader, writer, settings.worker_timeout)
        try:
            facts = (await worker._exchange(None, settings.load_timeout)).fields
        except BaseException:
            await worker.stop()
            raise
        worker.device, worker.max_batch = facts["device"], facts["max_batch"]
        worker._seconds_per_image = facts["seconds_per_image"]
        return worker

    async def run(self, pixels: list[np.ndarray], sizes: Sequence[Shape]) -> list[Detections]:
        limit = self._patience + 3 * self._seconds_per_image * len(pixels)
        arrays = (await self._exchange(Message({"sizes": sizes}, pixels), limit)).arrays
        return [Detections(*arrays[start : start + 3]) for start in range(0, len(arrays), 3)]

    async def stop(self) -> int:
        self._writer.transport.abort()
        await self.child.stop()
        return await asyncio.shield(self.exit)

    async def _exchange(self, request: Message | None, seconds: float) -> Message:
        try:
            async with asyncio.timeout(seconds):
                if request:
                    self._writer.write(request.pack())
                lengths = PREFIX.unpack(await self._reader.readexactly(PREFIX.size))
                reply = Message.unpack(*[await self._reader.readexactly(length) for length in lengths])
        except TimeoutError:
            await self.stop()
            raise WorkerError(f"Its worker did not answer within {seconds:.0f} seconds.") from None
        except (asyncio.IncompleteReadError, OSError):
            await asyncio.wait([self.exit], timeout=1)  # to learn its own status
            if (status := await self.stop()) == -signal.SIGKILL:
                raise WorkerError("Its worker was killed, probably because memory ran out.") from None
            raise WorkerError(f"Its worker crashed with status {status}: {self.child.last_line[:300]}") from None
        if "error" in reply.fields:
            raise WorkerError(reply.fields["error"], reply.fields.get("permanent", False))
        return reply
