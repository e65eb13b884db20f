"""Text as editors and spreadsheets save it."""

import codecs
import math
import re
import unicodedata
from pathlib import Path

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_text(path: Path, legacy_encoding: str = "cp1252") -> str:
    """UTF-8 or UTF-16, or else `legacy_encoding`, with any line ending."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif b"\0" in data[:2]:
        text = data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode(legacy_encoding, "replace")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\x1a"))


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def tidy(name: str) -> str:
    """One spelling for a name: macOS stores accents apart from their letters, and editors add spaces."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\u200b", "").replace("\0", "").split())


def number(value: object) -> float:
    """A finite number, with a decimal point or a decimal comma."""
    text = str(value).strip().replace("\u2212", "-")
    if not _NUMBER.fullmatch(text) or not math.isfinite(result := float(text.replace(",", "."))):
        raise ValueError(f"{text[:30]!r} is not a number")
    return result


def stated_size(width: object, height: object) -> tuple[float, float] | None:
    """None where a label file leaves the size out or writes zeros."""
    try:
        size = number(width), number(height)
    except ValueError:
        return None
    return size if min(size) > 0 else None


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def split_named_in(*names: str) -> str | None:
    """The split in the first of `names` that holds one as a word, such as `train2017` or `test_labels`."""
    for name in names:
        for word in re.findall(r"[a-z]+", name.lower()):
            if word in _SPLIT_WORDS:
                return _SPLIT_WORDS[word]
    return None
