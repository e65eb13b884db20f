"""The service's side of one worker process."""

import asyncio
import signal
import socket
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from app.logs import log
from app.settings import Settings
from app.worker.process import Child, describe_exit
from app.worker.protocol import PREFIX, TRYING_GPU, WARNING, Message, Order, Runtime
from model.config import Shape
from model.failures import Failure
from model.imaging.detections import Detections
from model.inference import masks
from model.inference.backend import DEFAULT_BATCH
from model.inference.masks import MaskChoice
from model.store.manifest import BadVersionError

MODULE = "app.worker"
_DEATHS, _DEATH_MINUTES = 3, 10  # two are not enough: one image, with its second try, can be at fault


class WorkerError(Exception):
    """`bad_version`: the worker blames the files, and not the machine."""

    def __init__(self, message: str, bad_version: bool = False) -> None:
        super().__init__(message)
        self.bad_version = bad_version


class _DiedOnGpuError(WorkerError):
    """It crashed or hung as it loaded, where the card's libraries may be at fault."""


class GpuDeaths:
    """Of one version's workers. A card can pass each self-test, and still crash or hang at its work."""

    def __init__(self) -> None:
        self.fault = ""  # set for good once there have been too many
        self._times: deque[float] = deque(maxlen=_DEATHS)

    def record(self, now: float) -> None:
        self._times.append(now)
        if len(self._times) == _DEATHS and now - self._times[0] <= 60 * _DEATH_MINUTES:
            self.fault = f"{_DEATHS} workers crashed or hung on it within {_DEATH_MINUTES} minutes."


def _log_line(line: str) -> None:
    (log.warning if line.startswith(WARNING) else log.debug)("worker: %s", line.removeprefix(WARNING))


class Worker:
    runtime: Runtime

    def __init__(
        self, child: Child, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patience: float
    ) -> None:
        self.child, self._reader, self._writer, self._patience = child, reader, writer, patience
        self.exit = asyncio.create_task(child.wait())
        self._reading = asyncio.Lock()  # first come, first served, as the replies are
        self.seconds_paused = 0.0
        self._paused_since: float | None = None
        self._timeout: tuple[asyncio.Timeout, float] | None = None  # of the exchange under way, and its length

    @classmethod
    async def start(
        cls, folder: Path, title: str, settings: Settings, another_is_serving: bool = False, gpu_fault: str = ""
    ) -> "Worker":
        """Returns once the version has passed its self-test, and can answer.

        `title` ends its command line, for `ps`. With a `gpu_fault`, which is a sentence, `auto` takes the CPU.
        """
        sizes = {device: settings.max_batch or size for device, size in DEFAULT_BATCH.items()}
        choices = settings.device, settings.backend, settings.precision
        order = Order(str(folder), *choices, sizes, another_is_serving, settings.image_size)
        if order.device != "auto":
            return await cls._start(order, title, settings)
        try:
            if not gpu_fault:
                return await cls._start(order, title, settings)
        except _DiedOnGpuError as error:
            gpu_fault = f"{str(error).rstrip('.')}."
        precision = "auto" if order.precision == "float16" else order.precision
        worker = await cls._start(order._replace(device="cpu", precision=precision), title, settings)
        reason = f"The GPU failed. {gpu_fault} The CPU serves instead. {worker.runtime.reason}"
        worker.runtime = worker.runtime._replace(reason=reason)
        return worker

    @classmethod
    async def _start(cls, order: Order, title: str, settings: Settings) -> "Worker":
        try:
            worker = await cls._spawn(title, settings.worker_timeout)
        except OSError as error:
            raise WorkerError(f"Its worker could not be started: {error}.") from error
        try:
            reply = await worker._exchange(Message(order._asdict(), []), settings.load_timeout)
        except BaseException:
            await worker.stop()
            raise
        worker.runtime = Runtime(**reply.fields)
        return worker

    @classmethod
    async def _spawn(cls, title: str, patience: float) -> "Worker":
        ours, theirs = socket.socketpair()
        with theirs:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)  # fewer turns for a batch, where allowed
            reader, writer = await asyncio.open_connection(sock=ours)
            try:
                child = await Child.start(MODULE, [theirs.fileno(), title], _log_line, [theirs.fileno()])
            except BaseException:
                writer.close()
                raise
        return cls(child, reader, writer, patience)

    async def run(
        self, pixels: list[np.ndarray], sizes: Sequence[Shape], choices: Sequence[MaskChoice | None]
    ) -> list[Detections]:
        limit = self._patience + 3 * self.runtime.seconds_per_image * len(pixels)
        fields, arrays = await self._exchange(Message({"sizes": sizes, "masks": choices}, pixels), limit)
        if fields and (now := Runtime(**fields)) != self.runtime:
            log.warning("Worker %d now runs on the %s in %s. %s", self.child.pid, now.device, now.precision, now.reason)
            self.runtime = now
        results = [(Detections(*arrays[n : n + 3]), arrays[n + 3]) for n in range(0, len(arrays), 4)]
        return masks.attached(results, choices)

    def pause(self) -> None:
        if self._paused_since is None:
            self.child.send(signal.SIGSTOP)
            self._paused_since = time.monotonic()
            self._restart_timeout()

    def resume(self) -> None:
        if self._paused_since is not None:
            self.child.send(signal.SIGCONT)
            self.seconds_paused += time.monotonic() - self._paused_since
            self._paused_since = None
            self._restart_timeout()

    def _restart_timeout(self) -> None:
        if self._timeout and not self._timeout[0].expired():
            timeout, seconds = self._timeout
            timeout.reschedule(None if self._paused_since else asyncio.get_running_loop().time() + seconds)

    async def stop(self) -> int:
        self._writer.transport.abort()
        await self.child.stop()
        return await asyncio.shield(self.exit)

    async def _reply(self, seconds: float) -> Message:
        async with self._reading, asyncio.timeout(None) as timeout:
            self._timeout = timeout, seconds
            try:
                self._restart_timeout()
                lengths = PREFIX.unpack(await self._reader.readexactly(PREFIX.size))
                return Message.unpack(*[await self._reader.readexactly(length) for length in lengths])
            finally:
                self._timeout = None

    async def _exchange(self, request: Message, seconds: float) -> Message:
        died = WorkerError
        try:
            if self._writer.is_closing():  # uvloop would raise a RuntimeError
                raise ConnectionResetError
            self._writer.writelines(request.pack())
            while TRYING_GPU in (reply := await self._reply(seconds)).fields:  # each program has the time anew
                died = _DiedOnGpuError
        except TimeoutError:
            await self.stop()
            raise died(f"Its worker did not answer within {seconds:.0f} seconds.") from None
        except (asyncio.IncompleteReadError, OSError):
            await asyncio.wait([self.exit], timeout=1)  # to learn its own status
            raise died(f"Its worker {describe_exit(await self.stop(), self.child.last_line)}") from None
        if "failure" in reply.fields:
            failure = Failure(*reply.fields["failure"])
            raise WorkerError(failure.message, failure.kind == BadVersionError.__name__)
        return reply
