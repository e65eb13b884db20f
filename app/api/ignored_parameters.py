"""Parameters that a route does not know. They are accepted, and named in a reply header and in the log."""

import functools
from collections.abc import Iterator
from urllib.parse import quote

from fastapi.dependencies.models import Dependant
from starlette.datastructures import QueryParams
from starlette.types import Scope

from app.logs import log

HEADER = "X-Ignored-Parameters"
_MOST_NAMES, _LONGEST_NAME = 10, 40


def of(scope: Scope) -> str:
    """The header's value. A route adds those of a body as `request.state.ignored`."""
    names = list(scope.get("state", {}).get("ignored", ()))
    if scope["query_string"] and (dependant := getattr(scope.get("route"), "dependant", None)):
        known = set(_query_names(dependant))
        names += [name for name in QueryParams(scope["query_string"]) if name not in known]
    text = ", ".join(quote(name[:_LONGEST_NAME], safe="", errors="replace") for name in names[:_MOST_NAMES])
    if text:
        _log_once(scope["route"].path, text)
    return text


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (field.alias for field in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _query_names(inner)


@functools.lru_cache(256)
def _log_once(route: str, names: str) -> None:
    log.warning("%s ignores the parameters: %s. See /docs for those that it takes.", route, names)
