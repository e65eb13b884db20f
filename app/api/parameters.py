"""What becomes of a parameter that a route does not take, in the URL, a header or the body.

The service's own routes refuse it. Other tools' clients send much that no user chose, so their routes name it in a
reply header and in the log. They refuse only the names of choices: the reply would not be what was asked for.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

from fastapi import Depends, FastAPI, Request
from pydantic import BaseModel
from starlette.types import Scope

from app.errors import ServiceError
from app.logs import log

IGNORED_HEADER = "X-Ignored-Parameters"

# As this service, and the protocols that it speaks, spell them.
_CHOICES = {"model", "model_name", "model_version", "version", "parameters", "extra_params"}
_CHOICES |= {
    "threshold",
    "confidence",
    "min_confidence",
    "labels",
    "max_detections",
    "top_k",
    "classification",
    "masks",
}
_CHOICE_HEADERS = {prefix + name.replace("_", "-") for name in _CHOICES - {"version"} for prefix in ("", "x-")}
_EMPTY: tuple[object, ...] = (None, "", b"", "{}", [], {})
_MOST_NAMED, _LONGEST_NAME = 10, 40


def checked(remedy: str, *, strict: bool = False) -> Any:
    """A router's dependency, for the URL and the headers. `remedy` says how its routes do take a choice."""

    async def check(request: Request) -> None:
        for name in _CHOICE_HEADERS.intersection(request.headers):
            raise _refusal(name, "a header", remedy)
        if sent := request.query_params.multi_items():
            known = _query_names(request.app, request.scope["route"].path, request.method)
            once((name, value) for name, value in sent if known.get(name) is False)
            unknown = ((name, value) for name, value in sent if name not in known)
            note(request, sift(unknown, remedy, "the URL", strict=strict))

    return Depends(check)


def sift(
    unknown: Iterable[tuple[str, object]], remedy: str, place: str = "the body", *, strict: bool = False
) -> list[str]:
    """The names that can be ignored. Raises for a choice, however deep it lies, and with `strict` for any value."""
    pairs = list(unknown)
    waiting = pairs[::-1]
    while waiting:
        name, value = waiting.pop()
        if value not in _EMPTY and (strict or name in _CHOICES):
            raise _refusal(name, place, remedy)
        if isinstance(value, Mapping):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(name, item) for item in value]
    return list(dict.fromkeys(name for name, _ in pairs))


def undeclared(parsed: object) -> Iterator[tuple[str, object]]:
    """The fields of a body, at any depth, that its pydantic models kept with `extra="allow"`."""
    if isinstance(parsed, BaseModel):
        yield from (parsed.model_extra or {}).items()
        for name in type(parsed).model_fields:
            yield from undeclared(getattr(parsed, name))
    elif isinstance(parsed, list):
        for item in parsed:
            yield from undeclared(item)


def once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """As a dict, which would otherwise keep the last of two values in silence."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise ServiceError(400, f"{name[:_LONGEST_NAME]!r} is given twice, with different values. Send one.")
    return found


def note(request: Request, ignored: list[str]) -> None:
    request.state.ignored = [*getattr(request.state, "ignored", ()), *ignored]


def report(scope: Scope) -> str:
    """The value of `IGNORED_HEADER`, which is logged the first time."""
    names = scope.get("state", {}).get("ignored", ())
    text = ", ".join(quote(name[:_LONGEST_NAME], safe="", errors="replace") for name in names[:_MOST_NAMED])
    if text:
        _log_once(scope["route"].path, text)
    return text


def _refusal(name: str, place: str, remedy: str) -> ServiceError:
    return ServiceError(400, f"This route does not take {name[:_LONGEST_NAME]!r} in {place}. {remedy}")


@functools.cache
def _query_names(app: FastAPI, path: str, method: str) -> dict[str, bool]:
    """Those that /docs shows, each with whether it may be repeated."""
    listed = app.openapi()["paths"][path][method.lower()].get("parameters", [])
    return {
        each["name"]: any(kind.get("type") == "array" for kind in each["schema"].get("anyOf", [each["schema"]]))
        for each in listed
        if each["in"] == "query"
    }


@functools.lru_cache(256)
def _log_once(route: str, names: str) -> None:
    log.warning("%s ignores the parameters: %s. See /docs for those that it takes.", route, names)
