"""What a model's store holds, and which of it should be served."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from app.versions.refusals import Refusals
from app.versions.stored_version import StoredVersion, look_at
from model.errors import UserError
from model.store.manifest import Manifest
from model.store.versions import Store


@dataclass(frozen=True)
class Listing:
    versions: dict[int, StoredVersion] = field(default_factory=dict)
    pinned: int | None = None
    error: str | None = None  # the store or its pin cannot be read, so nothing may change


class Catalogue:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.listing = Listing()
        self.refusals = Refusals()
        self.has_held_versions = False
        self._scanning = asyncio.Lock()  # or an older look could overwrite a newer one

    async def scan(self, stand_in: Path | None) -> None:
        """`stand_in` is listed as version 1 for as long as the store has never held one."""
        async with self._scanning:
            listing = await asyncio.to_thread(self._read)
            self.has_held_versions |= bool(listing.versions)
            if stand_in and not self.has_held_versions:
                stored = await asyncio.to_thread(look_at, stand_in, self.listing.versions.get(1))
                listing = replace(listing, versions={1: stored})
            self.listing = listing
            self.refusals.keep_only(listing.versions)

    def better_than(self, live: tuple[int, Manifest] | None, under_way: Collection[int]) -> int | None:
        """The pinned version, or else the newest that is not refused. None if the live one should stay.

        Another try at a refused version waits for those that are `under_way`, or it would cut their loads short.
        """
        listing = self.listing
        if listing.error:
            return None
        for number in [listing.pinned] if listing.pinned else sorted(listing.versions, reverse=True):
            if (stored := listing.versions.get(number)) is None:
                break
            is_live = live is not None and live[0] == number
            if live and is_live and stored.manifest in (None, live[1]):
                break
            if not self.refusals.holds(number, stored, may_retry=not under_way or number in under_way):
                return number
            if is_live:  # what replaced it on disk is broken, but the loaded one still works
                break
        return None

    def _read(self) -> Listing:
        """Blocks for as long as the filesystem does."""
        store, earlier = self.store, self.listing
        versions = earlier.versions if self.has_held_versions else {}
        try:
            while True:
                pin = self._pin_or_error()
                versions = {n: look_at(store.path(n), earlier.versions.get(n)) for n in store.versions()}
                # A store that came or went meanwhile would seem to have versions and no pin.
                if pin == self._pin_or_error():
                    return Listing(versions, None, pin) if isinstance(pin, str) else Listing(versions, pin)
        except (OSError, UserError) as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            return Listing(versions, earlier.pinned, f"The store {store.root} cannot be read: {cause}")

    def _pin_or_error(self) -> int | str | None:
        try:
            return self.store.pinned()
        except UserError as error:
            return str(error)
