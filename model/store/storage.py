"""The store's file access: what a folder and a bucket both offer, and which of the two a location names."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from model.errors import TemporaryError, UserError
from model.store.manifest import Manifest

NUMBER = re.compile(r"[1-9][0-9]{0,17}")
LAST_VERSION = "last-version.txt"  # beside the versions: the highest number that was given out
ABANDONED_AFTER_SECONDS = 24 * 3600

Approval = Callable[[], None]  # raises if a new version may not follow those that the store holds now


class StoreError(UserError):
    """The store cannot be reached, read or written. It says nothing about any version."""


class StoreDownError(StoreError, TemporaryError):
    """Its service does not answer, or says that it is busy or has failed."""


class Storage(Protocol):
    """`model` is the prefix of a model's files: "" for the one at the top, or else its name and a slash."""

    def address(self, path: str) -> Path | str:
        """Where a user finds this path."""

    def exists(self) -> bool: ...

    def is_empty(self) -> bool:
        """Whether it exists, and holds nothing of anyone's."""

    def require_writable(self, model: str) -> None:
        """Raise a `UserError` unless this process may change the model's files."""

    def refresh(self) -> None:
        """Catch up with what others have written."""

    def folders(self) -> list[str]:
        """The names of the folders at the top."""

    def read(self, path: str) -> bytes | None:
        """One of the small files beside a model's versions, if it exists."""

    def write(self, path: str, content: bytes) -> None:
        """Readers see the old content or the new."""

    def delete(self, path: str) -> None: ...

    def versions(self, model: str) -> list[int]: ...

    def files(self, model: str, version: int) -> list[str]:
        """All that its folder holds, whatever its manifest lists."""

    def stamp(self, model: str, version: int) -> str:
        """Changes whenever one of the version's files does."""

    def manifest(self, model: str, version: int) -> Manifest: ...

    def inspect(self, model: str, version: int) -> Manifest:
        """The manifest, after every check of the files that needs no download."""

    def hold(self, model: str, version: int) -> AbstractContextManager[Path]:
        """The version as a local folder."""

    def publish(
        self, model: str, source: Path, files: list[str], above: int, only_first: bool, approve: Approval | None
    ) -> int | None:
        """Copy `files` and the manifest in, under the next free number. None if it had to be the first, and is not.

        No other version appears between the last call of `approve` and this one's.
        """

    def remove(self, model: str, version: int, is_needed: Callable[[], bool]) -> bool:
        """Hide the version, and then ask whether to put it back. False if it stays, or was gone already."""

    def sweep(self, model: str) -> int:
        """Remove what publishers that were killed left behind long ago. Returns how many there were."""


def as_url(location: str | Path) -> str | None:
    """None for a folder. A `Path` turns s3://bucket into s3:/bucket, which must not become a folder named `s3:`."""
    found = re.fullmatch(r"(?:(s3|gs|gcs|memory):/|([a-z][a-z0-9+]*)://)/*(.*?)/*", str(location), re.IGNORECASE)
    return found and f"{(found[1] or found[2]).lower()}://{found[3]}"
