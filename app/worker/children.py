"""Child processes that Ctrl-C does not reach, and that never outlive the service."""

import asyncio
import contextlib
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

_PR_SET_PDEATHSIG = 1


class Child:
    def __init__(self, process: asyncio.subprocess.Process, on_line: Callable[[str], None]) -> None:
        self._process, self.pid, self.last_line = process, process.pid, ""
        self._output = asyncio.create_task(self._read(on_line))

    @classmethod
    async def start(
        cls, module: str, arguments: Sequence[object], on_line: Callable[[str], None], descriptors: Sequence[int] = ()
    ) -> "Child":
        # The child must find this copy of the packages, not some `model.py` in the working folder.
        search_path = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-u", "-m", module, *map(str, arguments)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            pass_fds=descriptors,
            start_new_session=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
        )
        return cls(process, on_line)

    async def wait(self) -> int:
        await asyncio.shield(self._output)
        return await self._process.wait()

    async def stop(self) -> int:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        return await self.wait()

    async def _read(self, on_line: Callable[[str], None]) -> None:
        assert self._process.stdout
        while True:
            try:
                raw = await self._process.stdout.readline()
            except ValueError:  # a line beyond the stream's limit, which is dropped
                continue
            if not raw:
                return
            if line := raw.decode(errors="replace").strip():
                self.last_line = line
                on_line(line)


def follow_parent() -> None:
    """In a child: exit when the parent does, even if that is killed, and whatever this process is doing."""
    if sys.platform == "linux":  # this also ends a process that is frozen or holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def wait_for_pipe_to_close() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=wait_for_pipe_to_close, daemon=True).start()
