"""Numbers, ids and flags, as label files spell them."""

import re
from collections.abc import Mapping

from training.datasets.records import Box, Kind

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_LARGEST = 1e15  # sums and products of such numbers stay finite
# What Chinese and Japanese keyboards and word processors give. NFKC would also read 10² as 102.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x2212: ord("-"), 0x3002: ord(".")}
_DIFFICULT = {"difficult", "is_difficult", "isdifficult"}
_CROWD = {"iscrowd", "is_crowd", "isgroupof", "group_of", "ignore", "ignored", "ignore_flag"}
FLAGS = _DIFFICULT | _CROWD


def _plain(value: object) -> str:
    text = str(value).strip()
    return text if text.isascii() else text.translate(_TO_ASCII)


def number(value: object) -> float:
    """A finite number, with a decimal point or a decimal comma."""
    text = _plain(value)
    if not _NUMBER.fullmatch(text) or abs(result := float(text.replace(",", "."))) > _LARGEST:
        raise ValueError(f"{text[:30]!r} is not a number")
    return result


def is_number(value: object) -> bool:
    return bool(_NUMBER.fullmatch(_plain(value)))


def numbers(owner: Mapping[str, object], *names: str) -> list[float]:
    if missing := [name for name in names if name not in owner]:
        raise ValueError(f"the box has no {missing[0]}")
    return [number(owner[name]) for name in names]


def four_numbers(values: object) -> Box:
    """From a list, or from a text such as "[1, 2, 3, 4]"."""
    if isinstance(values, str):
        values = fields(values.strip("[]() "))
    if not isinstance(values, list) or len(values) != 4:
        raise ValueError("the box is not four numbers")
    first, second, third, fourth = map(number, values)
    return first, second, third, fourth


def number_list(values: object) -> list[float]:
    if not isinstance(values, list):
        raise ValueError("it is not a list of numbers")
    # Outlines have millions, and nearly all are numbers already.
    return [v if type(v) in (int, float) and abs(v) <= _LARGEST else number(v) for v in values]


def points(value: object) -> list[float]:
    """[[x1, y1], [x2, y2]...] as x1, y1, x2, y2..."""
    if not isinstance(value, list) or not all(isinstance(point, list) and len(point) == 2 for point in value):
        raise ValueError("its points are not pairs of x and y")
    return [number(coordinate) for point in value for coordinate in point]


def fields(row: str) -> list[str]:
    """Parted by spaces or semicolons, and by commas unless those can be decimal ones."""
    parts = [part.strip(',"') for part in re.split(r"[\s;]+", row) if part.strip(',"')]
    has_list = any(part.count(",") > 1 for part in parts)
    return [field.strip('"') for part in parts for field in part.split(",")] if has_list else parts


def identity(value: object) -> str:
    """Ids come as 7, 7.0, "7" and "007"."""
    text = _plain(value).removesuffix(".0")
    return text.lstrip("0") or "0" if text.isdecimal() else text


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """None where a label file leaves the size out or writes zeros."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) >= 1 else None


def is_true(value: object) -> bool:
    return _plain(value).lower() in ("1", "1.0", "true", "yes")


def kind_of(about: Mapping[str, object]) -> Kind:
    """By the flags among a box's members, columns or attributes."""
    raised = {name for name in FLAGS.intersection(about) if is_true(about[name])}
    return Kind.DIFFICULT if raised & _DIFFICULT else Kind.CROWD if raised else Kind.OBJECT
