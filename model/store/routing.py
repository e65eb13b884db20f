"""Who gets the traffic: the pin, a canary and a shadow. Each has its own file, so that no write undoes another."""

import hashlib
import uuid
from dataclasses import dataclass
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from model.errors import UserError
from model.store.storage import NUMBER

Role = Literal["canary", "shadow"]
ROLES: tuple[Role, ...] = ("canary", "shadow")
PINNED = "pinned"
TRIAL_FILES = {role: f"{role}.json" for role in ROLES}
DROP_FILES = {role: f"{role}-dropped.json" for role in ROLES}
FILES = {PINNED, *TRIAL_FILES.values(), *DROP_FILES.values()}
_GOLDEN_RATIO = (5**0.5 - 1) / 2

Record = TypeVar("Record", bound=BaseModel)


class Trial(BaseModel, frozen=True):
    """A canary, which answers its share of the requests, or a shadow, which only sees its share."""

    format: Literal[1] = 1
    version: int = Field(ge=1)
    share: float = Field(gt=0, le=1)
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)  # a drop ends this trial, and no later one
    dropped: str | None = Field(None, exclude=True)  # why it gets no more requests

    def takes(self, request: int | str) -> bool:
        """For a count of the requests so far, or for a client's key.

        Counts get the share almost exactly, with no period that a client could fall in with. A key gets the same
        answer on every replica, and stays in when the share grows.
        """
        if isinstance(request, int):
            place = request * _GOLDEN_RATIO % 1
        else:
            place = int.from_bytes(hashlib.sha256(f"{self.version} {request!a}".encode()).digest()[:6]) / 2**48
        return not self.dropped and place < self.share


class Drop(BaseModel):
    format: Literal[1] = 1
    id: str
    reason: str
    version: int | None = None  # so that the failure is known after the trial has ended


@dataclass(frozen=True)
class Routing:
    pinned: int | None = None
    canary: Trial | None = None
    shadow: Trial | None = None

    @property
    def on_trial(self) -> set[int]:
        """With those that were dropped."""
        return {trial.version for trial in (self.canary, self.shadow) if trial}

    @property
    def versions(self) -> set[int]:
        return self.on_trial | ({self.pinned} if self.pinned else set())


def parse_pin(content: bytes) -> int:
    text = content.decode("utf-8-sig", errors="replace").strip()
    if not NUMBER.fullmatch(text):
        raise UserError(f"The file 'pinned' holds {text[:40]!r}, not a version number. Pin again, or unpin.")
    return int(text)


def parse_trial(role: Role, content: bytes, drop: bytes | None) -> Trial:
    trial = _parse(Trial, role, TRIAL_FILES[role], content)
    if "id" not in trial.model_fields_set:  # written by hand
        trial = trial.model_copy(update={"id": hashlib.sha256(content).hexdigest()})
    if drop is not None and (record := parse_drop(role, drop)).id == trial.id:
        return trial.model_copy(update={"dropped": record.reason})
    return trial


def parse_drop(role: Role, content: bytes) -> Drop:
    return _parse(Drop, role, DROP_FILES[role], content)


def _parse(kind: type[Record], role: Role, name: str, content: bytes) -> Record:
    try:
        return kind.model_validate_json(content.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        if first["loc"] == ("format",):
            cause = "this release does not know its format"
        raise UserError(f"The file '{name}' cannot be used ({cause}). Start the {role} again, or end it.") from error
