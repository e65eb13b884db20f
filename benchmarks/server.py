"""A server in a process of its own, and load for it."""

import contextlib
import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from model import bundled
from model.imaging import drawing, images

T = TypeVar("T")

_READY_SECONDS = 600


def photo(width: int, height: int) -> bytes:
    return drawing.to_jpeg(images.decode(bundled.PHOTO.read_bytes()).pixels.resize((width, height)))


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def call(self, path: str, body: bytes | None = None, seconds: float = 3600, kind: str = "") -> tuple[int, bytes]:
        """With the standard library's client, which takes least from the server's cores."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=seconds)) as connection:
            try:
                connection.request(
                    "GET" if body is None else "POST", path, body, {"Content-Type": kind} if kind else {}
                )
                reply = connection.getresponse()
            except ConnectionRefusedError:
                return 0, b""
            return reply.status, reply.read()

    def detect(self, body: bytes, query: str = "") -> float:
        """The latency in milliseconds."""
        began = time.perf_counter()
        status, reply = self.call(f"/detect{query}", body)
        if status != 200:
            raise RuntimeError(f"/detect answered {status}: {reply[:300]!r}")
        return 1000 * (time.perf_counter() - began)

    def images_per_second(self, body: bytes, clients: int, requests: int) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(self.detect, [body] * requests))
        return requests / (time.perf_counter() - began)

    def paced(self, body: bytes, per_second: float, until: Callable[[], bool]) -> list[float]:
        """Latencies of requests that are sent on time, however slow the earlier ones are."""
        with ThreadPoolExecutor(64) as pool:
            replies = []
            while not until():
                replies.append(pool.submit(self.detect, body))
                time.sleep(1 / per_second)
        return [reply.result() for reply in replies]

    def serves(self, version: int) -> bool:
        return f'"model_version":{version}}}'.encode() in self.call("/readyz")[1]

    def children(self) -> list[int]:
        listed = subprocess.run(["pgrep", "-P", str(self.pid)], capture_output=True, text=True, check=False)
        return [int(pid) for pid in listed.stdout.split()]

    def resident_mib(self) -> list[float]:
        """Of the server, then of each of its children."""
        table = subprocess.run(["ps", "-axo", "pid=,ppid=,rss="], capture_output=True, text=True, check=True).stdout
        rows = [[int(cell) for cell in line.split()] for line in table.splitlines()]
        return [row[2] / 1024 for column in (0, 1) for row in rows if row[column] == self.pid]

    def peaks_during(self, work: Callable[[], T]) -> tuple[T, str]:
        """Its result, and the most that each process had resident meanwhile, in MiB."""
        with ThreadPoolExecutor(1) as pool:
            waiting, resident = pool.submit(work), [self.resident_mib()]
            while wait([waiting], 0.1).not_done:
                resident.append(self.resident_mib())
        return waiting.result(), ", ".join(f"{max(column):.0f}" for column in zip(*resident, strict=True))


@contextlib.contextmanager
def running(module: str, arguments: Sequence[object], ready: str = "/readyz") -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", module, "--port", str(port), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            server = Server(port, process.pid)
            deadline = time.monotonic() + _READY_SECONDS
            while (reply := server.call(ready))[0] != 200:
                if process.poll() is not None:
                    raise RuntimeError(f"{module} exited with status {process.returncode}")
                if time.monotonic() > deadline:
                    raise RuntimeError(f"{module} is not ready after {_READY_SECONDS} seconds: {reply}")
                time.sleep(0.05)
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # LitServe's worker would outlive it, and keep polling


def service(store: Path, device: str, *more: object) -> contextlib.AbstractContextManager[Server]:
    return running("app", ["--store", store, "--device", device, "--log-level", "warning", *more])
