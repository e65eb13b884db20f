"""The API key and the admin token, as routes' dependencies."""

import hashlib
import hmac
from typing import Annotated

from fastapi import Depends, Request, Security
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBasic, HTTPBasicCredentials, HTTPBearer
from pydantic import SecretStr

from app.api.parts import parts_of
from app.errors import ServiceError

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Security(HTTPBearer(auto_error=False))]
_Basic = Annotated[HTTPBasicCredentials | None, Security(HTTPBasic(auto_error=False))]
_KeyHeader = Annotated[str | None, Security(APIKeyHeader(name="X-API-Key", auto_error=False))]


def _sent(text: str | None) -> bytes:
    return (text or "").encode("latin-1")


def _matches(given: bytes, secret: SecretStr) -> bool:
    """Compares digests, so that the time taken tells neither the secret's content nor its length."""
    expected = secret.get_secret_value().strip().encode()
    return hmac.compare_digest(hashlib.sha256(given).digest(), hashlib.sha256(expected).digest()) and bool(given)


def is_api_key(request: Request, given: bytes) -> bool:
    """Anything is, if the service has none."""
    secret = parts_of(request).settings.api_key
    return not secret or _matches(given, secret)


async def has_api_key(request: Request, bearer: _Bearer, header: _KeyHeader) -> bool:
    return is_api_key(request, _sent(bearer.credentials if bearer else None)) | is_api_key(request, _sent(header))


async def has_api_password(request: Request, basic: _Basic) -> bool:
    return is_api_key(request, _sent(basic.password if basic else None))


HasApiKey = Annotated[bool, Depends(has_api_key)]
HasApiPassword = Annotated[bool, Depends(has_api_password)]


async def api_key(request: Request, bearer: _Bearer, header: _KeyHeader) -> None:
    if not await has_api_key(request, bearer, header):
        raise ServiceError(
            401, "The API key is missing or wrong. Send it as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
        )


async def right_key_or_none(request: Request, bearer: _Bearer, header: _KeyHeader) -> None:
    if bearer or header:
        await api_key(request, bearer, header)


async def admin_token(request: Request, bearer: _Bearer) -> None:
    secret = parts_of(request).settings.admin_token
    if not secret:
        raise ServiceError(403, "This route is off. Set DETECTOR_ADMIN_TOKEN, or use `rcnn-serve store pin`.")
    if not _matches(_sent(bearer.credentials if bearer else None), secret):
        raise ServiceError(401, "The admin token is missing or wrong. Send it as `Authorization: Bearer TOKEN`.")
