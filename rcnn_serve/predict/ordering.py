"""The order of the files that make up one sequence: a folder's frames, or the parts of a recording."""

import os
import re
from collections.abc import Sequence
from decimal import Decimal

_WHOLE = re.compile(r"([0-9]+)")
_DECIMAL = re.compile(r"((?<![0-9.])[0-9]+\.[0-9]+(?![0-9]|\.[0-9])|[0-9]+)")  # 1.25, but not in 12.30.59


def by_numbers(paths: Sequence[str]) -> list[str]:
    """frame9 comes before frame10, and 17.25 before 17.5. Beside 1.1, though, 1.10 is a tenth and no fraction."""
    whole, decimal = ({path: _key(pattern, path) for path in paths} for pattern in (_WHOLE, _DECIMAL))
    keys = decimal if len(set(decimal.values())) >= len(set(whole.values())) else whole
    return sorted(paths, key=keys.__getitem__)


def as_recorded(paths: Sequence[str]) -> list[str]:
    """As they were named, unless that is the order of the alphabet, in which a shell or a folder lists part10 early."""
    plain = [re.sub(r"[\W_]", "", path).casefold() for path in paths]  # most locales sort so
    return by_numbers(paths) if list(paths) == sorted(paths) or plain == sorted(plain) else list(paths)


def _key(pattern: re.Pattern[str], path: str) -> tuple[str | Decimal, ...]:
    parts = pattern.split(os.path.splitext(path)[0])
    return tuple(Decimal(part) if place % 2 else part for place, part in enumerate(parts))
