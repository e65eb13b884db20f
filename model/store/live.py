"""The one rule for which version is live. The service, the commands and the publish gate all ask it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from model import labels
from model.errors import UserError
from model.store.manifest import Description, Manifest
from model.store.routing import Routing


class HeldBackError(UserError):
    """Nothing is wrong with the model itself, but it is not known to be fit to answer in place of the live one."""

    exit_code = 3


class Live(NamedTuple):
    version: int
    manifest: Manifest


def candidates(versions: Mapping[int, Description | None], routing: Routing) -> list[int]:
    """The version that should be live, then the older ones that a service may fall back on if that one is broken.

    A command takes the first, or fails. In `versions`, None is for a manifest that cannot be read.
    """
    if routing.pinned:
        return [routing.pinned]
    if not (numbers := sorted(versions.keys() - routing.on_trial, reverse=True)):
        return []
    newest = versions[numbers[0]]
    classes = next((set(model.classes) for number in numbers if (model := versions[number])), set())

    def does_the_same_job(older: Description) -> bool:
        is_alike = is_users(older) or (newest is not None and newest.provenance.origin == older.provenance.origin)
        return is_alike and not classes.isdisjoint(older.classes)

    return [number for number in numbers if (model := versions[number]) is None or does_the_same_job(model)]


def is_users(model: Description | None) -> bool:
    """Neither the default model nor the demo. One whose manifest cannot be read may be the user's, too."""
    return model is None or model.provenance.origin not in ("bundled", "demo")


def labels_lost(old: Description, new: Sequence[str]) -> str:
    """The classes that clients could no longer ask for, as a short list. One that a slip of the hand made is none."""
    strays = getattr(old.provenance, "stray_classes", ())
    lost = [name for name in old.classes if name not in strays and labels.find(name, new) is None]
    return ", ".join(lost[:8]) + (f" and {len(lost) - 8} more" if len(lost) > 8 else "")
