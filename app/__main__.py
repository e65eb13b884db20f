"""`python -m app`"""

import asyncio
import gc
import math
import signal
import socket

import uvicorn
import uvloop

from app import heap, logs
from app.api import connections
from app.api.listener import listen
from app.service import create_app
from app.settings import Settings, parse
from app.worker.process import run_to_end
from model.errors import UserError, run_command
from model.inference.backend import check_choices


async def _serve(server: uvicorn.Server, listener: socket.socket, needs_gpu: bool) -> None:
    """Probing a GPU takes TensorFlow's import and a compile. So a child does it, while the service listens."""

    async def probe() -> None:
        try:
            await run_to_end("app.worker.check", [], logs.log.debug)
        except (UserError, OSError):
            server.should_exit = True
            raise

    probing = asyncio.create_task(probe() if needs_gpu else asyncio.sleep(0))
    await server.serve([listener])
    if probing.done():
        probing.result()


def server_config(settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        create_app(settings),
        loop="uvloop",
        http=connections.protocol(settings),
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=math.ceil(settings.idle_timeout),
        timeout_graceful_shutdown=math.ceil(settings.request_timeout) + 1,  # tiles do not extend it
    )


def main() -> None:
    settings = parse()
    logs.configure(settings)
    check_choices(settings.backend, settings.precision, settings.device)
    heap.return_large_blocks()
    listener = listen(settings)
    server = uvicorn.Server(server_config(settings))
    for number in (signal.SIGTERM, signal.SIGINT):
        # After draining, uvicorn raises the signal again for this handler. The default one would exit with 143.
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    logs.log.info("Listening on http://%s:%d", host, listener.getsockname()[1])
    gc.freeze()  # what exists now lives on, so collections need not look at it
    uvloop.run(_serve(server, listener, settings.device == "gpu"))


if __name__ == "__main__":
    run_command(main)
