"""One line for each event: readable on a terminal, JSON elsewhere."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import NamedTuple

from app.settings import Settings
from model.errors import printable

log = logging.getLogger("detector")
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class Subject(NamedTuple):
    model: str | None = None
    version: int | None = None


_NOTHING = Subject()
subject: ContextVar[Subject] = ContextVar("subject", default=_NOTHING)


@contextlib.contextmanager
def about(model: str | None, version: int | None = None) -> Iterator[None]:
    token = subject.set(Subject(model, version))
    try:
        yield
    finally:
        subject.reset(token)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        parts = "/".join(str(part) for part in subject.get() if part), request_id.get()
        tag = "".join(f" [{part}]" for part in parts if part)
        line = f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:<7} {printable(record.getMessage())}{tag}"
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **subject.get()._asdict(),
            "request_id": request_id.get(),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})


def configure(settings: Settings) -> None:
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Text() if as_text else _Json())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # its complaints reach the client as errors
    log.setLevel(settings.log_level.upper())
