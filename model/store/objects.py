"""The requests that a store makes of an object store, through fsspec, with one kind of error."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fsspec

from model import extras
from model.errors import UserError
from model.store.storage import StoreDownError, StoreError

_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs", "memory": ""}
_READ_SECONDS, _LIST_SECONDS = 10, 120  # the clients' own retries can take many minutes
_RENEW_SECONDS = 5  # a client is slow to make, so an outage must not cost one for each request


class Object(NamedTuple):
    size: int
    tag: str  # changes whenever the object is written


def _is_outage(error: Exception) -> bool:
    """s3fs gives a 503 and a 500 those two error numbers, and gcsfs keeps the status."""
    status = getattr(error, "code", None)
    is_busy = isinstance(error, OSError) and errno.errorcode.get(error.errno or 0) in ("EBUSY", "EREMOTEIO")
    return is_busy or isinstance(error, ConnectionError | TimeoutError) or status in (429, 500, 502, 503, 504)


class Objects:
    """Keys are relative to the URL."""

    def __init__(self, url: str) -> None:
        self.url = url
        scheme, _, self._prefix = url.partition("://")
        if scheme not in _EXTRAS or not self._prefix:
            raise UserError(f"{url} is not a store. Name a folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX.")
        # gcsfs would ask a second service, over gRPC, for the bucket's kind. Plain objects need only the JSON API.
        os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        os.environ.setdefault("GCSFS_NO_TELEMETRY", "true")  # it would probe the machine, and report what it finds
        try:
            self._kind = fsspec.get_filesystem_class(scheme)
        except ImportError as error:
            raise UserError(f"{url} {extras.needs(_EXTRAS[scheme])}") from error
        self._client: Any = None
        self._client_made = 0.0
        # Without a range, s3fs first asks for the size. With one, both services refuse an empty object.
        self._start = 0 if scheme == "s3" else None

    def list(self) -> dict[str, Object]:
        """Every object, however many pages that takes."""
        with self._request("listed") as client:
            try:
                found = client.find(self._prefix, detail=True, timeout=_LIST_SECONDS)
            except FileNotFoundError:
                raise StoreError(
                    f"There is no bucket {self._prefix.partition('/')[0]} for {self.url}. Check its name, or create it."
                ) from None
        start = f"{self._prefix}/"
        return {
            path.removeprefix(start): Object(
                int(facts["size"]),
                " ".join(str(facts.get(k)) for k in ("ETag", "LastModified", "generation", "created")),
            )
            for name, facts in found.items()
            if (path := name.lstrip("/")).startswith(start) and not path.endswith("/") and facts["type"] == "file"
        }

    def read(self, key: str) -> bytes | None:
        with self._request("read") as client, contextlib.suppress(FileNotFoundError):
            try:
                return bytes(client.cat_file(self._path(key), start=self._start, timeout=_READ_SECONDS))
            except OSError as error:
                if "InvalidRange" in str(error.__cause__):
                    return b""
                raise
        return None

    def write(self, key: str, content: bytes) -> None:
        with self._request("written to") as client:
            client.pipe_file(self._path(key), content)

    def create(self, key: str, content: bytes) -> None:
        """Fails if the object exists: `If-None-Match: *` on S3, and `ifGenerationMatch=0` on Cloud Storage."""
        with self._request("written to") as client:
            client.pipe_file(self._path(key), content, mode="create")

    def delete(self, key: str) -> None:
        with self._request("written to") as client, contextlib.suppress(FileNotFoundError):
            client.rm_file(self._path(key))

    def modified(self, key: str) -> float | None:
        with self._request("read") as client, contextlib.suppress(FileNotFoundError):
            return float(client.modified(self._path(key)).timestamp())
        return None

    def upload(self, file: Path, key: str) -> None:
        with self._request("written to") as client:
            client.put_file(str(file), self._path(key))

    def download(self, key: str, file: Path) -> None:
        with self._request(f"copied to {file.parent}") as client:
            client.get_file(self._path(key), str(file))

    def _path(self, key: str) -> str:
        return f"{self._prefix}/{key}"

    @contextlib.contextmanager
    def _request(self, verb: str) -> Iterator[Any]:
        try:
            if (client := self._client) is None:
                client = self._client = self._kind(use_listings_cache=False, skip_instance_cache=True)
                self._client_made = time.monotonic()
            yield client
        except Exception as error:  # the errors of botocore, aiohttp and google-auth share no other base
            # A client looks for credentials once, and a pod's can arrive after it has started.
            if time.monotonic() - self._client_made >= _RENEW_SECONDS:
                self._client = None
            if isinstance(error, StoreError):
                raise
            cause = "it does not answer" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            kind = StoreDownError if _is_outage(error) else StoreError
            raise kind(f"The store {self.url} cannot be {verb}: {cause.rstrip('.')}.") from error
