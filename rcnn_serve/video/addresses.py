"""A camera's address: telling it from a path, and showing it without its secrets."""

import os
import re
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from model.errors import UserError

SCHEMES = ("rtsp", "rtsps", "http", "https")

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_BEFORE_HOST = re.compile(r"([^:@?]*://)?")
_HIDDEN = "***"


class _Address(NamedTuple):
    user: str  # with the password, as typed
    place: str  # all that follows them, as typed
    parts: SplitResult  # of `place`


def is_camera(source: str) -> bool:
    """A file or folder comes first. A mistyped address counts, so that its password is not shown as a path's part."""
    looks_so = _SCHEME.match(source) or re.fullmatch(r"[0-9]+|[^/\\*]*:[^*]*@.*", source)
    return bool(looks_so) and not os.path.lexists(source)


def shown(text: str) -> str:
    """Without the user, the password and any value, since no list could name every parameter that holds a secret."""
    if not re.search("[@?=#]", text):
        return text
    _, start, rest = _BEFORE_HOST.split(text, maxsplit=1)
    if not (address := _parsed(rest)):
        return f"{start or ''}{_HIDDEN}"
    path, has_values, _ = address.parts.path.partition("=")  # some cameras take their password in the path
    place = address.parts.netloc + path
    if ":" in address.user + address.parts.netloc:  # me:12/34@camera reads as a host and its port
        place = place.rpartition("@")[2]
    query = "&".join(map(_without_value, address.parts.query.split("&"))) if address.parts.query else ""
    return f"{start or ''}{place}{has_values and f'={_HIDDEN}'}{query and f'?{query}'}"


def name(source: str) -> str:
    return f"camera {source}" if source.isdigit() else shown(source)


def url(source: str) -> str:
    """As FFmpeg takes it."""
    scheme, _, rest = source.partition("://")
    if scheme.lower() not in SCHEMES or not rest:
        raise UserError(
            f"{shown(source)} is no file, and an address starts with {', '.join(f'{s}://' for s in SCHEMES)}."
        )
    if not (address := _parsed(rest)):
        raise UserError(
            f"The host and port of {shown(source)} cannot be read. "
            "Check them, and in a password write / as %2F, ? as %3F and # as %23."
        )
    user = quote(address.user, safe=":%!$&'()*+,;=")
    return f"{scheme.lower()}://{user and f'{user}@'}{address.place}"


def refuse_as_image(image: object) -> None:
    """As a path that cannot be read, it would be shown whole."""
    if isinstance(image, str) and _SCHEME.match(image) and is_camera(image):
        raise UserError(f"{shown(image)} is an address, not an image. Pass it alone to `Predictor.stream`.")


def _parsed(rest: str) -> _Address | None:
    """People paste passwords that hold @, /, ? or # as they are. So each @ is tried as the end of one."""
    for start in (0, *(found.end() for found in re.finditer("@", rest))):
        user, place = rest[:start].removesuffix("@"), rest[start:]
        if re.search(r"/.*\?.*=", user, re.DOTALL):  # this @ is in a query's value
            break
        try:
            parts = urlsplit(f"//{place}")
            parts.port  # noqa: B018  # raises unless it is one
        except ValueError:
            continue
        before_values = f"{parts.query}#{parts.fragment}".partition("=")[0]
        is_whole = not user and parts.path and parts.query
        if "@" not in parts.netloc and (is_whole or "@" not in before_values):
            return _Address(user, place, parts)
    return None


def _without_value(parameter: str) -> str:
    """A token may stand alone, and end in = if it is base64."""
    named = re.match(r"[\w.-]+=(?=[^=])", parameter)
    return f"{named[0] if named else ''}{_HIDDEN}"
