"""`python -m app`"""

import asyncio
import signal
import socket

import uvicorn

from app import logs
from app.service import create_app
from app.settings import Settings, parse
from app.worker.children import Child
from model.errors import UserError, run_command


async def _require_gpu() -> None:
    probe = await Child.start("app.worker.device", [], logs.log.debug)
    if await probe.wait():
        raise UserError(probe.last_line.removeprefix("error: "))


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Pass another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener


def main() -> None:
    settings = parse()
    logs.configure(settings)
    if settings.device == "gpu":
        asyncio.run(_require_gpu())
    listener = _listen(settings)
    # Idle connections outlast a load balancer's usual 60 seconds, or it would send into one that is closing.
    config = uvicorn.Config(
        create_app(settings), loop="asyncio", log_config=None, access_log=False, timeout_keep_alive=75
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):
        # After draining, uvicorn raises the signal again for this handler. The default one would exit with 143.
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    logs.log.info("Listening on http://%s:%d", host, listener.getsockname()[1])
    server.run([listener])


if __name__ == "__main__":
    run_command(main)
