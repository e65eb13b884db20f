"""`rcnn-serve label`: serve the labelling page for a folder, on this computer alone."""

import argparse
import contextlib
import fcntl
import html
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path

from model import children, extras
from model.errors import UserError, printable, run_command
from model.files import require_writable
from model.store.arguments import add_store_arguments
from training.datasets.arguments import add_format_arguments

_READING = ("format", "exclude", "encoding", "box_format", "yolo_rows")


def main() -> None:
    arguments = _parser().parse_args()
    extras.require("train")
    if not arguments.folder.is_dir():
        raise UserError(
            f"{arguments.folder} is no folder. Name one with photos; `rcnn-serve pick` gets a video's frames."
        )
    require_writable(arguments.folder, "the folder of photos")

    import uvicorn

    from rcnn_serve.label.classes import checked_name
    from rcnn_serve.label.outliner import Outliner
    from rcnn_serve.label.photos import HOME, Photos
    from rcnn_serve.label.routes import create_app
    from rcnn_serve.label.session import Commands, Session
    from training.datasets.load import checked_choices

    classes = [checked_name(name) for name in arguments.classes.split(",") if name.strip()]
    with _locked(arguments.folder), _listen(arguments.port) as listener:
        _say(f"Reading {arguments.folder}")
        photos = Photos(arguments.folder, checked_choices({name: getattr(arguments, name) for name in _READING}), _say)  # type: ignore[arg-type]
        if not len(photos):
            raise UserError(f"{arguments.folder} holds no photos. `rcnn-serve pick` gets a video's frames.")
        photos.path(HOME).mkdir(exist_ok=True)

        data = [f"--data={photos.root}", *_flags(arguments, *_READING)]
        run_dir = Path("runs", "-".join(filter(None, [photos.root.name, arguments.name, "labelled"])))
        train = children.command("training.run", *data, *_flags(arguments, "store", "name"), f"--run-dir={run_dir}")
        learn, audit = children.command("rcnn_serve.label.learning"), children.command("training.audit", *data)
        session = Session(photos, classes, Commands(learn, train, audit, run_dir / "report.html"))
        token = secrets.token_urlsafe()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/#{token}"
        session.start_learner()
        _say(f"Label at {address}\nWhoever has this address can change the labels. Ctrl-C stops it.")
        config = uvicorn.Config(
            create_app(session, token, Outliner("default")), log_level="warning", timeout_graceful_shutdown=3
        )
        with contextlib.closing(session), contextlib.nullcontext() if arguments.no_browser else _opened(address):
            uvicorn.Server(config).run([listener])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Label photos on a page, while a model learns to suggest the boxes.")
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="photos, with or without labels")
    add("--classes", default="", metavar="A,B", help="to begin with. The page can add and rename them")
    add("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    add_store_arguments(parser)
    add_format_arguments(parser)
    return parser


def _flags(arguments: argparse.Namespace, *names: str) -> Iterator[str]:
    """As they were given, for another command."""
    for name in names:
        value = getattr(arguments, name)
        yield from (
            f"--{name.replace('_', '-')}={each}" for each in (value if isinstance(value, list) else [value]) if each
        )


def _say(message: str) -> None:
    print("\n".join(map(printable, message.split("\n"))), flush=True)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"{folder} is open in another `rcnn-serve label`. Use its page, or stop it.") from None
        yield
    finally:
        os.close(descriptor)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port}: {error}. Pass another --port, or none.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextlib.contextmanager
def _opened(address: str) -> Iterator[None]:
    """Through a private file that leads there, since other users can read a browser's command line."""
    with tempfile.NamedTemporaryFile("w", prefix="rcnn-serve-label-", suffix=".html") as page:
        page.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={html.escape(address)}">')
        page.flush()
        # Without a screen, Python would start a text browser in this terminal.
        if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
            threading.Thread(target=webbrowser.open, args=(Path(page.name).as_uri(),), daemon=True).start()
        yield


if __name__ == "__main__":
    run_command(main)
