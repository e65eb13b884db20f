"""Which versions get a place, when more are wanted than may be loaded."""

import enum
from collections.abc import Iterable
from typing import NamedTuple


class Purpose(enum.IntEnum):
    """The later ones give way first."""

    LIVE = 0
    CANARY = 1
    SHADOW = 2
    ASKED_FOR = 3


class Demand(NamedTuple):
    model: str
    version: int | None  # None for the live one, which keeps its place through a swap
    purpose: Purpose
    used: float  # when last
    is_new: bool  # loading, or not yet used. It keeps its place, or two crowds would abandon each other's loads


def grant(demands: Iterable[Demand], places: int) -> set[tuple[str, int | None]]:
    ranked = sorted(demands, key=lambda demand: (demand.purpose, not demand.is_new, -demand.used))
    return set(list(dict.fromkeys((demand.model, demand.version) for demand in ranked))[:places])
