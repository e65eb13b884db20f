"""From a request's body to named image files: multipart, JSON or raw."""

import base64
import binascii
import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from multipart import MultipartError, MultipartSegment, ParserLimitReached, PushMultipartParser, parse_options_header
from pydantic import ValidationError

from app.api import parameters
from app.errors import ServiceError
from app.serving.query import Upload

_FORMS = 'Send multipart files, the image as the body, or JSON {"images": [base64]}.'
CHOICES = (
    "It takes model, version, threshold, labels, max_detections and masks, in the URL, as in /detect?threshold=0.5. "
    + _FORMS
)
_MULTIPART = "multipart/form-data"
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s{0,4096}[{\[]")
_MOST_PIECES = 10_000  # values in a JSON body, or parts in a multipart one: each costs far more than its bytes
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Form(NamedTuple):
    uploads: list[Upload]
    fields: list[tuple[str, bytes]]


def parsing_bytes(body: bytes, content_type: str) -> int:
    """The memory that `parse` takes."""
    if is_json(body):
        return json_bytes(body)
    return 2 * len(body) if "multipart" in content_type.lower() else 0


def json_bytes(body: bytes) -> int:
    """One wide character makes Python store a whole text in four bytes a character."""
    return len(body) * (6 if body.isascii() and b"\\u" not in body else 12)


def parse(body: bytes, content_type: str, max_images: int) -> list[Upload]:
    if not body:
        raise ServiceError(400, f"The request's body is empty. {_FORMS}")
    if parse_options_header(content_type)[0] == _MULTIPART:
        uploads, fields = form(body, content_type)
        check_not_text(uploads, dict(fields))
        check_count(len(uploads), max_images)
        parameters.sift(fields, CHOICES, strict=True)
        return uploads
    if is_json(body):
        return _json_images(load_json(body), max_images)
    return [Upload("image", body)]


def is_json(body: bytes) -> bool:
    """By content, since clients often leave the type at its default."""
    return bool(_JSON_START.match(body))


def form(body: bytes, content_type: str) -> Form:
    kind, options = parse_options_header(content_type)
    return _multipart(body, options.get("boundary")) if kind == _MULTIPART else Form([], [])


def check_not_text(uploads: list[Upload], fields: Iterable[str]) -> None:
    if not uploads and (field := next(iter(fields), None)) is not None:
        raise ServiceError(
            400, f"The field {field} holds text, not an image file. With curl, write -F {field}=@photo.jpg."
        )


def check_count(count: int, max_images: int) -> None:
    if not count:
        raise ServiceError(400, f"The request holds no image. {_FORMS}")
    if count > max_images:
        raise ServiceError(413, f"The request holds {count} images; the limit is {max_images}. Split it.")


def load_json(body: bytes) -> Any:
    if sum(body.count(mark) for mark in (b",", b"[", b"{")) > _MOST_PIECES:
        raise ServiceError(
            413, f"The JSON body holds over {_MOST_PIECES} values. Send each image file as one base64 string."
        )
    try:
        # Not strict, for base64 with raw line breaks.
        return json.loads(body, strict=False, object_pairs_hook=parameters.once)
    except (ValueError, RecursionError) as error:
        raise ServiceError(400, f"The body is not valid JSON: {error}.") from None


def invalid(error: ValidationError, remedy: str) -> ServiceError:
    first = error.errors()[-1]
    return ServiceError(400, f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}. {remedy}")


def from_base64(name: str, text: object) -> Upload:
    if not isinstance(text, str):
        raise ServiceError(400, f"{name} must be a base64 string.")
    if re.match(r"\s*[a-z]+://", text):
        raise ServiceError(400, f"{name} is a URL, and the service never fetches one. Send the image itself.")
    encoded = text.partition(",")[2] if text.lstrip()[:5].lower() == "data:" else text
    bare = encoded.encode("ascii", "replace").translate(_FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return Upload(name, base64.b64decode(bare + b"=" * (-len(bare) % 4), validate=True))
    except binascii.Error as error:
        raise ServiceError(400, f"{name} is not valid base64: {error}.") from None


def _json_images(content: Any, max_images: int) -> list[Upload]:
    if not isinstance(content, dict) or not isinstance(content.get("images"), list):
        raise ServiceError(400, 'A JSON body must look like {"images": ["<base64 or data: URL>"]}.')
    texts = content.pop("images")
    parameters.sift(content.items(), CHOICES, strict=True)
    check_count(len(texts), max_images)
    return [from_base64(f"images[{index}]", text) for index, text in enumerate(texts)]


def _multipart(body: bytes, boundary: str | None) -> Form:
    if not boundary:
        raise ServiceError(400, "The multipart Content-Type names no boundary. Let your HTTP library set that header.")
    parts: list[tuple[MultipartSegment, list[bytes]]] = []
    try:
        # Latin-1 takes any bytes, so that a name in another encoding than UTF-8 fails no request.
        with PushMultipartParser(boundary, max_segment_count=_MOST_PIECES, header_charset="latin-1") as parser:
            for event in parser.parse(body):
                if isinstance(event, MultipartSegment):
                    parts.append((event, []))
                elif event:
                    parts[-1][1].append(event)
    except MultipartError as error:
        if isinstance(error, ParserLimitReached) and len(parts) == _MOST_PIECES:
            raise ServiceError(413, f"The request holds over {_MOST_PIECES} parts. Split it.") from None
        raise ServiceError(400, f"The multipart body is truncated or malformed: {error}. Send it again.") from None
    found = Form([], [])
    for part, chunks in parts:
        field, filename = (
            (name or "").encode("latin-1").decode(errors="replace") for name in (part.name, part.filename)
        )
        data = b"".join(chunks)
        if filename or re.search(rb"[\x00-\x08\x0e-\x1f]", data[:1024]):  # some clients give a file no name
            found.uploads.append(Upload(filename or field or "image", data))
        else:
            found.fields.append((field, data))
    return found
