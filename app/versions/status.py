"""What operators are told about a model: each version's state, and why the right one is not served."""

from typing import Literal, NamedTuple

from app.pipeline.runner import Runner
from app.versions.catalogue import Catalogue
from app.versions.loaded import LoadedVersions
from app.worker.protocol import Runtime
from model.store.manifest import Manifest

Status = Literal["active", "loading", "available", "refused", "missing"]


class VersionState(NamedTuple):
    number: int
    status: Status
    error: str | None = None
    manifest: Manifest | None = None
    runtime: Runtime | None = None


def of_versions(catalogue: Catalogue, loaded: LoadedVersions, live: Runner | None) -> list[VersionState]:
    states = {}
    for number, stored in catalogue.listing.versions.items():
        error = catalogue.refusals.reason(number, stored)
        status: Status = "refused" if error else "loading" if number in loaded.loading else "available"
        states[number] = VersionState(number, status, error, stored.manifest)
    if live:
        states[live.version] = VersionState(live.version, "active", None, live.manifest, live.worker.runtime)
    if (pinned := catalogue.listing.pinned) and pinned not in states:
        states[pinned] = VersionState(pinned, "missing", "It is pinned, but missing from the store.")
    return [states[number] for number in sorted(states)]


def problem(catalogue: Catalogue, live: Runner | None, when_empty: str) -> str | None:
    """Why the version that should be served is not."""
    listing, refusals = catalogue.listing, catalogue.refusals
    if listing.error:
        return listing.error
    if catalogue.has_held_versions and not listing.versions:
        return f"The store {catalogue.store.root} is gone, or has lost all its versions. Check its mount."
    if listing.pinned and not (live and live.version == listing.pinned):
        stored = listing.versions.get(listing.pinned)
        reason = refusals.reason(listing.pinned, stored) if stored else "It is missing from the store."
        return reason and f"The pinned version {listing.pinned} cannot be served. {reason}"
    if live:
        return None
    if not listing.versions:
        return when_empty
    reasons = [refusals.reason(number, stored) for number, stored in sorted(listing.versions.items())]
    return f"Version {max(listing.versions)} is refused. {reasons[-1]}" if all(reasons) else None
